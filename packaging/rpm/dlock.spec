# Uses no distribution's own macros, so that any rpmbuild can build it.
%global debug_package %{nil}
%global _build_id_links none

Name:           dlock
Version:        1.0.0
Release:        1%{?dist}
Summary:        Distributed locks on Redis or ZooKeeper
License:        Apache-2.0
Group:          System/Daemons
URL:            https://dlock.example
Source0:        %{url}/dlock-%{version}.tar.gz

BuildRequires:  cmake >= 4.4 gcc >= 16 help2man make nng-devel uthash-devel zookeeper-devel
BuildRequires:  pkgconfig(hiredis) pkgconfig(jansson) pkgconfig(libbsd) pkgconfig(libprotobuf-c)
BuildRequires:  pkgconfig(libuv) pkgconfig(openssl) protobuf-c-compiler
# The program uses DLOCK_PRIVATE symbols, which may change in any build.
Requires:       libdlock1%{?_isa} = %{version}-%{release}
Requires(post): systemd

%description
The agent, which serves locks to the programs on its host, and the commands
that run a job under a lock and inspect locks.

%package -n libdlock1
Summary:        Library for distributed locks on Redis or ZooKeeper
Group:          System/Libraries

%description -n libdlock1
The C library. Its exclusive, shared and counted locks each come with a fencing
token and a notice of loss.

%package -n libdlock-devel
Summary:        Development files for distributed locks on Redis or ZooKeeper
Group:          Development/Libraries
Requires:       libdlock1%{?_isa} = %{version}-%{release}

%description -n libdlock-devel
The C header, and the files with which build systems find the library.

%prep
%autosetup

%build
export CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags} -Wl,-z,relro,-z,now,--hash-style=both"
cmake -B objects -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX=%{_prefix} \
    -DCMAKE_EXE_LINKER_FLAGS="-pie $LDFLAGS" -DCMAKE_INSTALL_LIBDIR=%{_lib} -DDLOCK_MAN_PAGES=ON
cmake --build objects %{?_smp_mflags}

%install
DESTDIR=%{buildroot} cmake --install objects --strip
gzip -9n %{buildroot}%{_mandir}/man1/*
chmod 755 %{buildroot}%{_libdir}/libdlock.so.%{version}
install -D -m 600 packaging/systemd/agent.env %{buildroot}%{_sysconfdir}/dlock/agent.env

%check
LD_LIBRARY_PATH=%{buildroot}%{_libdir} %{buildroot}%{_bindir}/dlock run --url local:// check -- true

%post
systemd-sysusers dlock.conf

%preun
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
    systemctl disable --now dlock.service || :
fi

# One restart, once every file is in place: a longer stop would outlast the agent's holds.
%posttrans
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    systemctl try-restart dlock.service || :
fi

%post -n libdlock1 -p /sbin/ldconfig

%postun -n libdlock1 -p /sbin/ldconfig

%files
%doc README.md docs
%{_bindir}/dlock
%dir %{_sysconfdir}/dlock
%config(noreplace) %{_sysconfdir}/dlock/agent.env
%{_prefix}/lib/systemd/system/dlock.service
%{_prefix}/lib/sysusers.d/dlock.conf
%{_datadir}/bash-completion/completions/dlock
%{_datadir}/dlock
%{_mandir}/man1/dlock*.1*

%files -n libdlock1
%doc LICENSE CHANGELOG.md
%{_libdir}/libdlock.so.1*

%files -n libdlock-devel
%doc docs/c-api.md
%{_includedir}/dlock.h
%{_libdir}/libdlock.so
%{_libdir}/cmake/dlock
%{_libdir}/pkgconfig/dlock.pc

%changelog
* Mon Jan 04 2027 The dlock maintainers <maintainers@dlock.example> - 1.0.0-1
- The first release.

#!/usr/bin/env bash
# What test_boot.py's machine does once it has booted.
set -euo pipefail
exec >/dev/console 2>&1
trap 'echo "line $LINENO failed"; journalctl --no-pager -u dlock -u holder' ERR
export DEBIAN_FRONTEND=noninteractive USER=alice

agent_pid() {
    systemctl show --value --property MainPID dlock
}

# keeps_the_hold COMMAND...: the command replaces the agent, and the new one claims the hold.
keeps_the_hold() {
    local before
    before=$(agent_pid)
    "$@"
    until [[ $(agent_pid) != @(0|"$before") ]]; do sleep 0.2; done
    dlock ping --wait 1m
    until [[ $(metrics) == *'dlock_claims_total{backend="default"} 1'* ]]; do
        systemctl is-active --quiet holder
        sleep 0.2
    done
    [[ $(dlock status) == *"$(</tmp/token)"* ]]
    echo "the hold survived: $*"
}

metrics() {
    printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
    cat <&3
} 3<>/dev/tcp/127.0.0.1/9464

systemctl start redis-server
(cd /dist && bash -e /install.sh)
[[ $(systemctl is-active dlock) == active && $(systemctl is-enabled dlock) == enabled ]]
grep -q '^Seccomp:.2' "/proc/$(agent_pid)/status"
runuser -u alice -- dlock ping --wait 2m
runuser -u alice -- dlock run first -- true
[[ $(runuser -u stranger -- dlock ping || echo $?) == 77 ]]

systemd-run --unit holder --uid alice dlock run job -c 'printenv DLOCK_TOKEN >/tmp/token; sleep 1h'
until [[ -s /tmp/token ]]; do sleep 0.2; done
echo DLOCK_METRICS=127.0.0.1:9464 >>/etc/dlock/agent.env
keeps_the_hold systemctl restart dlock
keeps_the_hold systemctl kill --signal KILL dlock
keeps_the_hold apt-get install -y /next/*.deb
systemctl stop holder

echo DLOCK_BACKEND=mistyped >>/etc/dlock/agent.env
systemctl restart dlock || true
[[ $(systemctl is-active dlock || true) == failed ]]

echo DLOCK_BACKEND=local:// >>/etc/dlock/agent.env
systemctl start dlock
apt-get purge -y dlock libdlock1 libdlock-dev
[[ $(agent_pid) == 0 && -z $(find /etc /run/dlock* -iname 'dlock*' 2>/dev/null) ]]
echo "every step passed"

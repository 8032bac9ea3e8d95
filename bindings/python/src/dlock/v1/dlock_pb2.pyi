from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

CODE_BUSY: Code
CODE_CANCELLED: Code
CODE_CLOSED: Code
CODE_DENIED: Code
CODE_INVALID: Code
CODE_LIMIT: Code
CODE_LOST: Code
CODE_UNAVAILABLE: Code
CODE_UNSPECIFIED: Code
CODE_UNSUPPORTED: Code
DESCRIPTOR: _descriptor.FileDescriptor
SEVERITY_OK: Severity
SEVERITY_PROBLEM: Severity
SEVERITY_WARNING: Severity

class Acquire(_message.Message):
    __slots__ = ["backend", "fair", "max_hold_ms", "min_hold_ms", "names", "note", "permits", "shared", "wait_ms"]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    FAIR_FIELD_NUMBER: _ClassVar[int]
    MAX_HOLD_MS_FIELD_NUMBER: _ClassVar[int]
    MIN_HOLD_MS_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    PERMITS_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    backend: str
    fair: bool
    max_hold_ms: int
    min_hold_ms: int
    names: _containers.RepeatedScalarFieldContainer[bytes]
    note: bytes
    permits: int
    shared: bool
    wait_ms: int
    def __init__(self, names: _Optional[_Iterable[bytes]] = ..., wait_ms: _Optional[int] = ..., backend: _Optional[str] = ..., shared: bool = ..., permits: _Optional[int] = ..., fair: bool = ..., min_hold_ms: _Optional[int] = ..., max_hold_ms: _Optional[int] = ..., note: _Optional[bytes] = ...) -> None: ...

class Cancel(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Claim(_message.Message):
    __slots__ = ["acquire", "attempt", "limit_us", "ticket", "valid_until_us"]
    ACQUIRE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    LIMIT_US_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    VALID_UNTIL_US_FIELD_NUMBER: _ClassVar[int]
    acquire: Acquire
    attempt: int
    limit_us: int
    ticket: bytes
    valid_until_us: int
    def __init__(self, acquire: _Optional[_Union[Acquire, _Mapping]] = ..., ticket: _Optional[bytes] = ..., attempt: _Optional[int] = ..., valid_until_us: _Optional[int] = ..., limit_us: _Optional[int] = ...) -> None: ...

class ConfirmLoss(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Deadline(_message.Message):
    __slots__ = ["lease", "valid_until_us"]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    VALID_UNTIL_US_FIELD_NUMBER: _ClassVar[int]
    lease: int
    valid_until_us: int
    def __init__(self, lease: _Optional[int] = ..., valid_until_us: _Optional[int] = ...) -> None: ...

class Diagnose(_message.Message):
    __slots__ = ["backend"]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    backend: str
    def __init__(self, backend: _Optional[str] = ...) -> None: ...

class Done(_message.Message):
    __slots__ = ["count"]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    count: int
    def __init__(self, count: _Optional[int] = ...) -> None: ...

class Failed(_message.Message):
    __slots__ = ["code", "message", "retry_after_ms"]
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_MS_FIELD_NUMBER: _ClassVar[int]
    code: Code
    message: str
    retry_after_ms: int
    def __init__(self, code: _Optional[_Union[Code, str]] = ..., message: _Optional[str] = ..., retry_after_ms: _Optional[int] = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ["backend", "remedy", "severity", "text"]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    REMEDY_FIELD_NUMBER: _ClassVar[int]
    SEVERITY_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    backend: str
    remedy: str
    severity: Severity
    text: str
    def __init__(self, backend: _Optional[str] = ..., severity: _Optional[_Union[Severity, str]] = ..., text: _Optional[str] = ..., remedy: _Optional[str] = ...) -> None: ...

class Granted(_message.Message):
    __slots__ = ["lease", "limit_us", "margin_us", "ticket", "tokens", "valid_until_us"]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_US_FIELD_NUMBER: _ClassVar[int]
    MARGIN_US_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    VALID_UNTIL_US_FIELD_NUMBER: _ClassVar[int]
    lease: int
    limit_us: int
    margin_us: int
    ticket: bytes
    tokens: _containers.RepeatedScalarFieldContainer[int]
    valid_until_us: int
    def __init__(self, tokens: _Optional[_Iterable[int]] = ..., lease: _Optional[int] = ..., valid_until_us: _Optional[int] = ..., limit_us: _Optional[int] = ..., margin_us: _Optional[int] = ..., ticket: _Optional[bytes] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ["command", "host", "max_version", "min_version", "pid"]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    MAX_VERSION_FIELD_NUMBER: _ClassVar[int]
    MIN_VERSION_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    command: bytes
    host: bytes
    max_version: int
    min_version: int
    pid: int
    def __init__(self, min_version: _Optional[int] = ..., max_version: _Optional[int] = ..., host: _Optional[bytes] = ..., pid: _Optional[int] = ..., command: _Optional[bytes] = ...) -> None: ...

class Inspect(_message.Message):
    __slots__ = ["backend", "name"]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    backend: str
    name: bytes
    def __init__(self, backend: _Optional[str] = ..., name: _Optional[bytes] = ...) -> None: ...

class List(_message.Message):
    __slots__ = ["backend", "cursor", "prefix"]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    backend: str
    cursor: str
    prefix: bytes
    def __init__(self, backend: _Optional[str] = ..., prefix: _Optional[bytes] = ..., cursor: _Optional[str] = ...) -> None: ...

class Listing(_message.Message):
    __slots__ = ["cursor", "grace_ms", "locks"]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    GRACE_MS_FIELD_NUMBER: _ClassVar[int]
    LOCKS_FIELD_NUMBER: _ClassVar[int]
    cursor: str
    grace_ms: int
    locks: _containers.RepeatedCompositeFieldContainer[Lock]
    def __init__(self, locks: _Optional[_Iterable[_Union[Lock, _Mapping]]] = ..., cursor: _Optional[str] = ..., grace_ms: _Optional[int] = ...) -> None: ...

class Lock(_message.Message):
    __slots__ = ["holder_count", "holders", "name", "waiter_count", "waiters"]
    HOLDERS_FIELD_NUMBER: _ClassVar[int]
    HOLDER_COUNT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    WAITERS_FIELD_NUMBER: _ClassVar[int]
    WAITER_COUNT_FIELD_NUMBER: _ClassVar[int]
    holder_count: int
    holders: _containers.RepeatedCompositeFieldContainer[Party]
    name: str
    waiter_count: int
    waiters: _containers.RepeatedCompositeFieldContainer[Party]
    def __init__(self, name: _Optional[str] = ..., holders: _Optional[_Iterable[_Union[Party, _Mapping]]] = ..., waiters: _Optional[_Iterable[_Union[Party, _Mapping]]] = ..., holder_count: _Optional[int] = ..., waiter_count: _Optional[int] = ...) -> None: ...

class Lost(_message.Message):
    __slots__ = ["message"]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: str
    def __init__(self, message: _Optional[str] = ...) -> None: ...

class Party(_message.Message):
    __slots__ = ["age_ms", "broken", "command", "host", "min_hold_left_ms", "note", "permits", "pid", "queued", "released", "shared", "token"]
    AGE_MS_FIELD_NUMBER: _ClassVar[int]
    BROKEN_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    MIN_HOLD_LEFT_MS_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    PERMITS_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    RELEASED_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    age_ms: int
    broken: bool
    command: str
    host: str
    min_hold_left_ms: int
    note: str
    permits: int
    pid: int
    queued: int
    released: bool
    shared: bool
    token: int
    def __init__(self, host: _Optional[str] = ..., pid: _Optional[int] = ..., command: _Optional[str] = ..., note: _Optional[str] = ..., token: _Optional[int] = ..., age_ms: _Optional[int] = ..., shared: bool = ..., permits: _Optional[int] = ..., queued: _Optional[int] = ..., broken: bool = ..., released: bool = ..., min_hold_left_ms: _Optional[int] = ...) -> None: ...

class Ping(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Ready(_message.Message):
    __slots__ = ["backend", "wait_ms"]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    backend: str
    wait_ms: int
    def __init__(self, backend: _Optional[str] = ..., wait_ms: _Optional[int] = ...) -> None: ...

class Release(_message.Message):
    __slots__ = ["unconfirmed"]
    UNCONFIRMED_FIELD_NUMBER: _ClassVar[int]
    unconfirmed: bool
    def __init__(self, unconfirmed: bool = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ["deadline", "done", "failed", "granted", "id", "listing", "lost", "report", "welcome"]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    LISTING_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    deadline: Deadline
    done: Done
    failed: Failed
    granted: Granted
    id: int
    listing: Listing
    lost: Lost
    report: Report
    welcome: Welcome
    def __init__(self, id: _Optional[int] = ..., welcome: _Optional[_Union[Welcome, _Mapping]] = ..., granted: _Optional[_Union[Granted, _Mapping]] = ..., done: _Optional[_Union[Done, _Mapping]] = ..., failed: _Optional[_Union[Failed, _Mapping]] = ..., lost: _Optional[_Union[Lost, _Mapping]] = ..., deadline: _Optional[_Union[Deadline, _Mapping]] = ..., listing: _Optional[_Union[Listing, _Mapping]] = ..., report: _Optional[_Union[Report, _Mapping]] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ["findings"]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    def __init__(self, findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ["acquire", "cancel", "claim", "clock_us", "confirm_loss", "diagnose", "hello", "id", "inspect", "list", "ping", "ready", "release", "revoke", "watch"]
    ACQUIRE_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    CLAIM_FIELD_NUMBER: _ClassVar[int]
    CLOCK_US_FIELD_NUMBER: _ClassVar[int]
    CONFIRM_LOSS_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSE_FIELD_NUMBER: _ClassVar[int]
    HELLO_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    INSPECT_FIELD_NUMBER: _ClassVar[int]
    LIST_FIELD_NUMBER: _ClassVar[int]
    PING_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    REVOKE_FIELD_NUMBER: _ClassVar[int]
    WATCH_FIELD_NUMBER: _ClassVar[int]
    acquire: Acquire
    cancel: Cancel
    claim: Claim
    clock_us: int
    confirm_loss: ConfirmLoss
    diagnose: Diagnose
    hello: Hello
    id: int
    inspect: Inspect
    list: List
    ping: Ping
    ready: Ready
    release: Release
    revoke: Revoke
    watch: Watch
    def __init__(self, id: _Optional[int] = ..., clock_us: _Optional[int] = ..., hello: _Optional[_Union[Hello, _Mapping]] = ..., acquire: _Optional[_Union[Acquire, _Mapping]] = ..., release: _Optional[_Union[Release, _Mapping]] = ..., cancel: _Optional[_Union[Cancel, _Mapping]] = ..., claim: _Optional[_Union[Claim, _Mapping]] = ..., confirm_loss: _Optional[_Union[ConfirmLoss, _Mapping]] = ..., ping: _Optional[_Union[Ping, _Mapping]] = ..., inspect: _Optional[_Union[Inspect, _Mapping]] = ..., list: _Optional[_Union[List, _Mapping]] = ..., watch: _Optional[_Union[Watch, _Mapping]] = ..., revoke: _Optional[_Union[Revoke, _Mapping]] = ..., ready: _Optional[_Union[Ready, _Mapping]] = ..., diagnose: _Optional[_Union[Diagnose, _Mapping]] = ...) -> None: ...

class Revoke(_message.Message):
    __slots__ = ["backend", "name", "reason", "token"]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    backend: str
    name: bytes
    reason: bytes
    token: int
    def __init__(self, backend: _Optional[str] = ..., name: _Optional[bytes] = ..., token: _Optional[int] = ..., reason: _Optional[bytes] = ...) -> None: ...

class Watch(_message.Message):
    __slots__ = ["backend", "name"]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    backend: str
    name: bytes
    def __init__(self, backend: _Optional[str] = ..., name: _Optional[bytes] = ...) -> None: ...

class Welcome(_message.Message):
    __slots__ = ["agent_version", "version"]
    AGENT_VERSION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    agent_version: str
    version: int
    def __init__(self, version: _Optional[int] = ..., agent_version: _Optional[str] = ...) -> None: ...

class Code(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Severity(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

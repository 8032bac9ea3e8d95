"""Inputs that take each fuzz target deep into its code. stage.h explains the scripts."""

from dlock.v1 import dlock_pb2 as wire

NOW_US = 1_000_000_000


def script(*pieces):
    return b"\n--".join(pieces)


def resp(value):
    if isinstance(value, int):
        return b":%d\r\n" % value
    if isinstance(value, str):
        return b"$%d\r\n%s\r\n" % (len(value), value.encode())
    return b"*%d\r\n" % len(value) + b"".join(map(resp, value))


def request(client, number, **body):
    return client + wire.Request(id=number, clock_us=NOW_US, **body).SerializeToString()


def reply(number, **body):
    return b"F" + wire.Reply(id=number, **body).SerializeToString()


TICKET = b"\1" + bytes(12) + b"a" * 24 + (7 << 8).to_bytes(8, "big")
LOCK = {"names": [b"a"], "wait_ms": -1}
ASKING = [
    request(b"A", 1, acquire=LOCK),
    request(b"B", 1, acquire=LOCK | {"names": [b"b", b"a"], "max_hold_ms": 50}),
    request(b"B", 2, acquire=LOCK | {"permits": 2, "min_hold_ms": 50, "note": b"n"}),
    request(
        b"B",
        3,
        claim={"acquire": LOCK, "ticket": TICKET, "attempt": 1, "valid_until_us": NOW_US + 10**6},
    ),
    request(b"A", 4, watch={"name": b"a"}),
    request(b"A", 5, list={"cursor": "1 a"}),
    request(b"A", 6, diagnose={}),
    request(b"A", 7, ready={"wait_ms": 20}),
]
ENDING = [
    request(b"A", 8, revoke={"name": b"a", "reason": b"r"}),
    request(b"A", 1, confirm_loss={}),
    request(b"A", 1, release={}),
    request(b"B", 2, cancel={}),
    b"y",
    b"T...",
]

HEADER = f"1 o master_replid:{'a' * 40} {'b' * 40} 5-e 1 1 started"
INFO = (
    f"role:master\r\nrun_id:{'b' * 40}\r\nuptime_in_seconds:99\r\nmaxmemory_policy:noeviction\r\n"
)
NODES = f"{'c' * 40} a:6379@1 myself,master - 0 0 1 connected 0-16383\n"
PRIMARY = [
    "ip",
    "d",
    "port",
    "1",
    "config-epoch",
    "1",
    "num-other-sentinels",
    "2",
    "flags",
    "master",
]


def hello(mode="standalone"):
    return resp(["server", "redis", "version", "7.0.0", "mode", mode, "role", "master"])


def outcome(status="ok", verdicts="", news="", answer=0):
    return resp([status, HEADER, "5-e", 9, 0, "started", "", 7, verdicts, news, 1, answer])


def conversation(connection, subscriber):
    rows = ["", ["a", 1, 0, ["h", 0, 0, 7, 1, 0, "1\x000\x000\x00h\x001\x00c\x00"]]]
    return [
        connection + hello(),
        connection + outcome("epoch"),
        subscriber + hello() + resp(["subscribe", "c", 1]),
        connection + outcome(),
        *ASKING,
        connection + outcome(verdicts="1 g 7 0\n2 q 1000\n3 p 2\n4 l 0"),
        connection + outcome(answer=rows) + resp(INFO),
        subscriber + resp(["message", "c", f"2\ng {'a' * 24} 8\n"]),
        connection + resp(8) + resp([7, 8]) + b"-NOSCRIPT x\r\n-MOVED 1 d:1\r\n",
        *ENDING,
    ]


GRANTED = {"tokens": [256], "lease": 1, "valid_until_us": NOW_US + 10**6, "ticket": TICKET}
PARTY = {"host": "h", "token": 256}

SEEDS = {
    "url": [
        b"rediss+sentinel://u:p%40@[::1]:1,b/main/2?lease=1m30.5s&layout=table+plain&tls=on",
        b"redlock://a,b,c?password_file=/p&failover=unsafe&namespace=n&max_lease=20",
        b"zk://a:1/root?layout=kazoo",
        b"unix:///run/a.sock",
        b"1h 2.5 min",
    ],
    "records": [
        TICKET,
        b"1\x002\x003\x00host\x004\x00command\x00note",
        b"dlock/1 1 2 3 why%20 1%000%00",
        b"_c_aa-lock-0000000001\nbb__rlock__0000000002\n" + b"a" * 24 + b"-s2-0000000003",
        NODES.encode(),
    ],
    "engine": [
        b"\x00" + script(*ASKING, *ENDING),
        b"\x80" + script(*ASKING, b"T...........", *ENDING),
        b"\x00R\x00SP\x00\x00\x10\x00\x00\x01" + bytes(7) + b"\x06\x1a\x04\x08\x01\x10\x01",
        b"\x01" + script(b"0" + hello("cluster"), b"0" + resp(NODES), *conversation(b"0", b"1")),
        b"\x02"
        + script(
            *(b"%d" % i + hello("sentinel") + resp(PRIMARY) for i in range(3)),
            *conversation(b"3", b"4"),
        ),
        *(bytes([kind]) + script(*conversation(b"0", b"1")) for kind in (1, 3, 4, 5, 6)),
    ],
    "client": [
        script(
            b"L",
            b"L",
            reply(0, welcome={"version": 1}),
            reply(1, granted=GRANTED),
            reply(2, granted=GRANTED | {"limit_us": NOW_US + 500}),
            reply(0, deadline={"lease": 1, "valid_until_us": NOW_US + 2 * 10**6}),
            b"a",
            b"t.",
            reply(1, granted=GRANTED),
            reply(1, lost={"message": "m"}),
            b"U.",
            reply(2, failed={"code": 3}),
            reply(3, listing={"locks": [{"name": "a", "holders": [PARTY], "waiters": [PARTY]}]}),
            reply(4, report={"findings": [{"text": "t"}]}),
        )
    ],
}

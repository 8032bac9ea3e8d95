"""Elections, partitions, expired sessions and lost replies."""

import time
import uuid

import pytest

import dlock
from harness import LEASE, PATIENCE, Ensemble, Proxy, ZooKeeper, consistently, eventually
from harness.process import HOST, free_port
from zookeeper.support import SERVICES, both, children, in_background, lock_node


def test_holds_and_the_queue_survive_an_election(own, start_host):
    ensemble = own(Ensemble())
    holder, second, third = (start_host(ensemble.url(lease="30s")) for _ in range(3))
    hold = holder.acquire("a")
    waiting = []
    for host in (second, third):
        waiting.append(host.ask_for("a"))
        holder.wait_for_waiters("a", len(waiting))

    ensemble.leader().kill()
    holder.acquire("b").release()
    for future in waiting:
        assert hold.valid
        assert not future.done()
        hold.release()
        assert future.result(PATIENCE).token > hold.token
        hold = future.result()


def test_holds_and_waiters_leave_a_server_that_goes_silent(shared, own, start_host):
    ensemble = shared("zk-ensemble")
    links = [own(Proxy(server.port)) for server in ensemble.servers]
    options = {"namespace": uuid.uuid4().hex, "lease": "5s"}
    host = start_host(ensemble.url([link.address for link in links], **options))
    other = start_host(ensemble.url(**options))
    hold, blocker = host.acquire("a"), other.acquire("b")
    waiting = host.ask_for("b")
    other.wait_for_waiters("b", 1)
    session = host.session_id()

    silent = next(link for link in links if link.open_connections())
    silent.hold()
    in_flight = host.ask_for("c")
    blocker.release()
    assert waiting.result(PATIENCE).token > blocker.token
    in_flight.result(PATIENCE).release()

    silent.heal()  # What it kept back now comes too late.
    consistently(lambda: hold.valid, 2)
    assert host.session_id() == session
    assert other.client.try_acquire("a") is None
    assert other.client.try_acquire("c")


@pytest.mark.backends("zk")
def test_a_silent_connection_to_the_only_server_is_replaced_in_time(backend, start_host):
    link = backend.link()
    hold = start_host(backend.url(link, lease="5s")).acquire("a")
    link.blackhole(new=False)
    consistently(lambda: hold.valid, 4.5)


class SplitEnsemble(Ensemble):
    """An ensemble whose first server is a follower that reaches the others through `uplinks`."""

    def __init__(self, own):
        ports = [(free_port(), free_port()) for _ in range(3)]
        self.uplinks = [own(Proxy(quorum)) for quorum, _ in ports[1:]]
        detour = [ports[0], *((p.port, ports[n][1]) for n, p in enumerate(self.uplinks, 1))]

        def member(number, ports):
            lines = [f"server.{n}={HOST}:{a}:{b}" for n, (a, b) in enumerate(ports, 1)]
            return own(ZooKeeper(*lines, "syncLimit=300", member_id=number))

        self.servers = [member(2, ports), member(3, ports)]
        self.wait_until_serving()
        self.servers.insert(0, member(1, detour))
        self.wait_until_serving()


def test_a_follower_that_is_cut_off_keeps_nobody_valid(own, start_host):
    ensemble = SplitEnsemble(own)
    follower, *others = ensemble.servers
    holder = start_host(ensemble.url([follower.address], lease="3s"))
    rival = start_host(ensemble.url([server.address for server in others], lease="10s"))
    hold = holder.acquire("a")
    waiting = in_background(lambda: (rival.acquire("a"), hold.valid))
    rival.wait_for_waiters("a", 1)

    for uplink in ensemble.uplinks:
        uplink.hold()
    taken, still_valid = waiting.result(PATIENCE)
    assert follower.mode() == "follower"  # It has not noticed, and answers pings.
    assert not still_valid
    assert taken.token > hold.token

    for uplink in ensemble.uplinks:
        uplink.heal()
    taken.release()
    assert holder.acquire("a").token > taken.token


@both
def test_an_expired_session_loses_its_holds_and_its_waiters_ask_again(backend, start_host):
    paused, other = start_host(backend.url()), start_host(backend.url(lease="10s"))
    hold, blocker = paused.acquire("a"), other.acquire("b")
    waiting = paused.ask_for("b")
    other.wait_for_waiters("b", 1)
    session = paused.session_id()

    paused.agent.pause()
    taken = other.acquire("a")
    assert not hold.valid
    paused.agent.resume()
    other.wait_for_waiters("b", 1)
    blocker.release()
    assert waiting.result(PATIENCE).token > taken.token
    assert paused.session_id() != session


def test_a_server_that_restarts_keeps_holds_and_one_that_is_replaced_is_used(own, start_host):
    server = own(ZooKeeper())
    proxy = own(Proxy(server.port))
    patient = start_host(server.url(lease="60s"))
    hasty = start_host(server.url([proxy.address], lease="2s"))
    hold = patient.acquire("a")
    server.restart()
    assert hasty.acquire("b").token > hold.token
    assert hasty.client.try_acquire("a") is None
    assert hold.valid

    proxy.retarget(own(ZooKeeper()).port)
    proxy.cut(new=False)
    assert hasty.acquire("a").valid


@pytest.mark.backends(*SERVICES, "curator", "kazoo")
@pytest.mark.parametrize("contended", [False, True])
def test_a_create_and_a_delete_whose_replies_are_lost_take_effect_once(
    backend, start_host, admin, contended
):
    own_layout = not backend.variant.options
    name = "a" if own_layout else backend.lock_name()
    node = lock_node(backend.namespace, name) if own_layout else name
    width = 2 if backend.name == "curator" else 1
    link = backend.link()
    host = start_host(backend.url(link, lease="20s"))
    if not own_layout:
        admin.create(node, makepath=True)
    # With two readers it knows that the name is in use, and goes straight to the queue.
    readers = [host.acquire(name, shared=True) for _ in range(2 * contended)]

    link.drop_replies()
    waiting = host.ask_for(name)
    eventually(lambda: len(children(admin, node)) == width * (1 + len(readers)), "the create")
    created = children(admin, node)
    link.heal()
    for reader in readers:
        reader.release()
    hold = waiting.result(PATIENCE)
    assert len(children(admin, node)) == width
    assert set(children(admin, node)) <= set(created)

    # The holder's record is rewritten 100 ms after the grant, and a delete would wait for that.
    consistently(lambda: hold.valid, 0.3)
    host.client.inspect(name)
    link.drop_replies()
    releasing = in_background(hold.release)
    eventually(lambda: not children(admin, node), "the delete")
    link.heal()
    releasing.result(PATIENCE)


@pytest.mark.backends(*SERVICES, "curator", "kazoo")
def test_a_claim_keeps_the_holders_place_ahead_of_those_who_watch_it(backend, start_host):
    name = backend.lock_name()
    holder, other = (start_host(backend.url(lease="10s")) for _ in range(2))
    hold = holder.acquire(name)
    waiting = other.ask_for(name)
    other.wait_for_waiters(name, 1)
    with backend.service.kazoo() as admin:
        for _ in range(3):
            holder.agent.restart()
            holder.agent.wait_until_ready()
            eventually(lambda: owns_a_lock(admin, backend, holder.session_id()), "the claim")
    assert other.client.inspect(name).holders[0].token == hold.token
    consistently(lambda: hold.valid and not waiting.done(), LEASE / 2)
    hold.release()
    assert waiting.result(PATIENCE).token > hold.token


def owns_a_lock(admin, backend, session_id):
    node = backend.lock_name()
    if not backend.variant.options:
        node = lock_node(backend.namespace, node)
    stats = (admin.exists(f"{node}/{child}") for child in children(admin, node))
    return any(stat and stat.ephemeralOwner % 2**64 == session_id for stat in stats)


@both
def test_a_successor_with_a_shorter_lease_does_not_shorten_a_hold(backend, start_host, start_agent):
    holder, other = start_host(backend.url(lease="8s")), start_host(backend.url(lease="8s"))
    hold = holder.acquire("a")
    waiting = in_background(lambda: (other.acquire("a"), hold.valid))
    other.wait_for_waiters("a", 1)
    holder.agent.kill()
    successor = start_agent(backend.url(lease="1s"), socket_path=holder.agent.socket_path)
    time.sleep(0.5)  # For the client to find it, and claim.
    successor.kill()
    assert not waiting.result(PATIENCE)[1]


@both
def test_a_session_is_not_closed_under_a_holder_when_its_agent_stops(backend, start_host):
    holder, other = start_host(backend.url(lease="4s")), start_host(backend.url())
    hold = holder.acquire("a")
    waiting = in_background(lambda: (other.acquire("a"), hold.valid))
    assert holder.agent.terminate() == 0
    assert not waiting.result(PATIENCE)[1]


@both
def test_breaks_that_were_posted_while_the_holder_was_away_all_reach_it(backend, start_host):
    link = backend.link()
    holder = start_host(backend.url(link, lease="20s"))
    operator = start_host(backend.url(lease="10s"))
    *broken, spared = (holder.acquire(name) for name in "abcd")
    link.hold()
    for hold in broken:
        assert operator.client.break_lock(hold.name, reason="stuck") == 1
    link.heal()
    for hold in broken:
        assert hold.wait_lost(PATIENCE)
        with pytest.raises(dlock.LockLostError, match="stuck"):
            hold.check()
    assert spared.valid


@pytest.mark.backends("zk")
def test_a_node_that_was_often_rewritten_is_spared_further_and_can_be_claimed(
    backend, start_host, admin
):
    host = start_host(backend.url(lease="10s"))
    hold = host.acquire("a")
    node = lock_node(backend.namespace, "a")
    node += "/" + children(admin, node)[0]
    for _ in range(200):
        admin.set(node, admin.get(node)[0])
    waiting = host.ask_for("a")  # The count of local waiters is in the node's record.
    consistently(lambda: admin.exists(node).version == 200, LEASE)

    host.agent.restart()
    eventually(lambda: admin.exists(node).version > 200, "the claim")
    assert hold.valid
    hold.release()
    assert waiting.result(PATIENCE).valid

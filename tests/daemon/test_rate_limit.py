"""Rate limits, on a clock that the test moves."""

import trio
import trio.testing

from flightrec.daemon.rate_limit import RateLimit


def test_a_rate_limit_allows_a_burst_and_then_a_trickle_for_each_user():
    async def scenario():
        limit = RateLimit(burst=3, seconds_each=20)
        assert [limit.spend(1000) for _ in range(4)] == [0, 0, 0, 20]
        assert limit.spend(1001) == 0
        await trio.sleep(20)
        assert [limit.spend(1000) for _ in range(2)] == [0, 20]

    trio.run(scenario, clock=trio.testing.MockClock(autojump_threshold=0))

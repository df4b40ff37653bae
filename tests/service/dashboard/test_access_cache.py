import asyncio

from bot.service.dashboard import access_cache
from bot.service.dashboard.access_cache import AccessCache, Freshness

NOW = 1e9


class Asker:
    def __init__(self):
        self.memory, self.reads = AccessCache(), 0

    async def ask(self, account, about, answer=0, freshness=Freshness.RECENT, at=NOW, scarce=False):
        async def read():
            self.reads += 1
            await asyncio.sleep(0)
            return answer

        return await self.memory.ask(1, account, about, freshness, at, read, scarce)


async def test_many_strangers_at_once_spend_one_allowance_and_lock_no_known_member_out():
    asker = Asker()
    assert await asker.ask(0, "own", answer=1)
    await asyncio.gather(*(asker.ask(account, repo) for account in range(1, 60) for repo in range(50)))
    assert asker.reads == 1 + access_cache.REFUSALS_FOR_STRANGERS + access_cache.SPARE_CHECKS
    assert (await asker.ask(0, "other", answer=1), await asker.ask(99, "own", answer=1)) == (1, 0)
    assert await asker.ask(99, "own", answer=1, at=NOW + 3600)


async def test_fifty_strangers_do_not_keep_out_a_member_who_is_new_here():
    asker = Asker()
    await asyncio.gather(*(asker.ask(account, repo) for account in range(50) for repo in range(50)))
    assert await asker.ask(99, "own", answer=1)


async def test_when_githubs_budget_runs_low_only_pages_asked_for_by_name_cost_a_check():
    asker = Asker()
    for repo in range(10):
        await asker.ask(1, repo, scarce=True)
    assert asker.reads == access_cache.SPARE_CHECKS_FOR_ONE
    assert [await asker.ask(2, repo, answer=1, scarce=True) for repo in range(5)] == [1] * 5
    assert not await asker.ask(2, "listed", answer=1, freshness=Freshness.FOR_LISTS, scarce=True)


async def test_a_member_cannot_spend_the_budget_by_loading_pages_without_end():
    asker = Asker()
    assert all([await asker.ask(1, "own", answer=1, freshness=Freshness.NOW) for _ in range(1000)])
    assert asker.reads == access_cache.UNCACHED_CHECKS_FOR_ONE
    for repo in range(1000):
        await asker.ask(1, repo, answer=1)
    assert asker.reads == access_cache.CHECKS_BY_NAME_FOR_ONE


async def test_lists_leave_a_newcomer_enough_to_ask_for_a_page_by_name():
    asker = Asker()
    for repo in range(500):
        await asker.ask(1, repo, freshness=Freshness.FOR_LISTS)
    assert asker.reads == access_cache.REFUSALS_FOR_A_STRANGER // 2
    assert await asker.ask(1, 499, answer=1)


async def test_even_a_members_lists_have_a_limit():
    asker = Asker()
    for repo in range(1100):
        await asker.ask(1, repo, answer=1, freshness=Freshness.FOR_LISTS)
    assert asker.reads == access_cache.CHECKS_FOR_LISTS

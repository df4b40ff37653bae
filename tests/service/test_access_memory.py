import asyncio

from bot.service import access_memory
from bot.service.access_memory import AccessMemory, Freshness

NOW = 1e9


class Asker:
    def __init__(self):
        self.memory, self.reads = AccessMemory(), 0

    async def ask(self, account, about, answer=0, freshness=Freshness.RECENT, at=NOW):
        async def read():
            self.reads += 1
            await asyncio.sleep(0)
            return answer

        return await self.memory.ask(1, account, about, freshness, at, read)


async def test_many_strangers_at_once_spend_one_allowance_and_lock_no_known_member_out():
    asker = Asker()
    assert await asker.ask(0, "own", answer=1)
    await asyncio.gather(*(asker.ask(account, repo) for account in range(1, 30) for repo in range(50)))
    assert asker.reads == 1 + access_memory.REFUSALS_FOR_STRANGERS
    assert (await asker.ask(0, "other", answer=1), await asker.ask(99, "own", answer=1)) == (1, 0)
    assert await asker.ask(99, "own", answer=1, at=NOW + 3600)


async def test_lists_leave_a_newcomer_enough_to_ask_for_a_page_by_name():
    asker = Asker()
    for repo in range(500):
        await asker.ask(1, repo, freshness=Freshness.FOR_LISTS)
    assert asker.reads == access_memory.REFUSALS_FOR_A_STRANGER // 2
    assert await asker.ask(1, 499, answer=1)


async def test_even_a_members_lists_have_a_limit():
    asker = Asker()
    for repo in range(1100):
        await asker.ask(1, repo, answer=1, freshness=Freshness.FOR_LISTS)
    assert asker.reads == access_memory.CHECKS_FOR_LISTS

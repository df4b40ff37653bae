import asyncio
from dataclasses import replace

import pytest
from aiohttp import web
from lightkube import AsyncClient, KubeConfig

from bot.jobs.dispatch import Runners
from bot.jobs.request import Timeouts
from bot.web.runs.transfer import routes
from tests.jobs.kubernetes.control_plane import NAMESPACE, shared_control_plane
from tests.jobs.kubernetes.kubelet import Kubelet
from tests.jobs.project import server
from tests.support.network import free_port


@pytest.fixture(scope="session")
def credentials(pytestconfig, tmp_path_factory):
    return shared_control_plane(pytestconfig, tmp_path_factory)


@pytest.fixture
async def kubelet(credentials, tmp_path):
    async with AsyncClient(KubeConfig.from_file(credentials / "admin.yaml"), namespace=NAMESPACE) as client:
        kubelet = Kubelet(client, tmp_path / "pods")
        running = asyncio.create_task(kubelet.run())
        yield kubelet
        crashed = running.done() and running.exception()
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        await kubelet.clear()
        assert not crashed


class Bot:
    """The runners and their routes, on a port that stays the same across restarts."""

    def __init__(self, kubeconfig, data_dir):
        self._kubeconfig, self._data_dir, self._port, self._web = kubeconfig, data_dir, free_port(), None
        self.url = f"http://127.0.0.1:{self._port}"

    def reachable(self, config):
        reachable = {"kubeconfig": self._kubeconfig, "bot_url": None}
        pools = {name: pool.model_copy(update=reachable) for name, pool in config.pools.items()}
        return config.model_copy(update={"pools": pools})

    async def serve(self, config, **timeouts):
        timeouts = replace(Timeouts(poll=0.2), **timeouts)
        return await self.listen(Runners(self.reachable(config), self._data_dir, self.url, timeouts=timeouts))

    async def listen(self, runners):
        await self.stop()
        app = web.Application()
        app.add_routes(routes(runners))
        self._web = web.AppRunner(app, shutdown_timeout=0.1)
        await self._web.setup()
        await web.TCPSite(self._web, "127.0.0.1", self._port).start()
        return runners

    async def start(self, pool=None, provisions=None, **timeouts):
        pool = {"runner": "kubernetes", "image": "ci:1", **(pool or {})}
        return await self.serve(server(pool, **provisions or {}), **timeouts)

    async def stop(self):
        if self._web:
            await self._web.cleanup()
        self._web = None


@pytest.fixture
async def bot(credentials, kubelet, tmp_path):
    bot = Bot(credentials / "bot.yaml", tmp_path / "data")
    yield bot
    await bot.stop()

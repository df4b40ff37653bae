"""The named resources that the operator offers to jobs: images, networks, caches, secrets and so on."""

import math
import os
from datetime import timedelta
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from bot.config.loader.fields import Duration, LocalPath, Many, RepoPattern
from bot.config.loader.job_fields import Text, Variable
from bot.config.loader.patterns import name_matches
from bot.config.loader.sizes import GIB, Size
from bot.config.loader.validation import Section
from bot.model.accelerators import CUSTOM, Accelerator


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
        raise ValueError("expected an http or https address with no ? or #")
    return url.rstrip("/")


HttpUrl = Annotated[str, AfterValidator(_http_url)]


class Resource(Section):
    repos: Many[RepoPattern] = ()
    """The repositories that may use it, such as `acme/*`. Without it, none."""

    def allows(self, repo: str) -> bool:
        return name_matches([pattern.lower() for pattern in self.repos], repo.lower())


class Image(Resource):
    image: str = Field(min_length=1)
    """The container image. It needs python3, git and bash."""


class Network(Resource):
    """A network profile. On Kubernetes, NetworkPolicies select its pods by `pullwright/network: NAME`."""

    env: dict[Variable, Text] = Field(default_factory=dict)
    """Environment variables to set, such as `HTTPS_PROXY`."""
    share_host: bool = False
    """Lets local pools offer the profile, by giving the job all of the server's own network."""


class SubmoduleHost(Resource):
    url: HttpUrl
    """The server fetches public submodules from under this address, such as `https://github.com/google`."""


class Cache(Resource):
    env: Variable
    """The variable that tells the job where the folder is, such as `PIP_CACHE_DIR`."""
    max_size: Size = 2 * GIB
    """A cache that has grown past this is not saved."""


class SecretSource(Section):
    file: LocalPath | None = None
    """The file that holds the value. It is read for each run."""
    from_env: Variable | None = None
    """The server's environment variable that holds the value."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.file is None) == (self.from_env is None):
            raise ValueError("give one of `file` and `from_env`")
        return self

    def read(self) -> str:
        """Read the secret. Raises OSError or ValueError if it is missing or unusable."""
        value = self.file.read_text("utf-8-sig") if self.file else os.environ.get(self.from_env or "", "")
        if not value.strip() or "\0" in value or len(value.encode()) > 65536:
            raise ValueError("a secret is 1 to 65,536 bytes of text")
        return value.rstrip("\r\n")


class JobSecret(SecretSource, Resource):
    """A secret that reaches the job as the file `$KOKORO_KEYSTORE_DIR/NAME`."""

    env: Variable | None = None
    """A variable to put it in as well."""
    untrusted: bool = False
    """Whether code from untrusted authors gets it too."""


class JobIdentity(Resource):
    service_account: str = Field(min_length=1)
    """The Kubernetes service account, bound to a cloud identity, that the pod runs as."""
    untrusted: bool = False
    """Whether code from untrusted authors gets it too."""


class Endpoint(Resource):
    url: HttpUrl
    """A run is put, read and deleted at `URL/RUN_ID`."""
    token: SecretSource | None = None
    """Sent as a bearer token."""
    slots: int = Field(16, ge=1)
    """How many runs it is given at once."""
    capacity_timeout: Duration = timedelta(hours=6)
    """How long a run may stay queued there."""


class CustomAccelerator(Resource):
    """An accelerator that the catalogue lacks. Rules and pools call it `custom/NAME`."""

    kind: Literal["tpu", "gpu"] = "tpu"
    gke_label: str = Field(min_length=1)
    """The value of its nodes' accelerator label."""
    topology: str = Field("", pattern=r"^([1-9]\d{0,2}(x[1-9]\d{0,2}){1,2})?$")
    """A TPU's shape, such as `2x2x2`."""
    chips_per_vm: int = Field(ge=1, le=64)
    """How many chips or GPUs each VM has."""
    devices_per_chip: int = Field(1, ge=1, le=16)
    """How many JAX devices each chip provides."""

    @property
    def chips(self) -> int:
        return math.prod(map(int, self.topology.split("x"))) if self.topology else self.chips_per_vm

    @model_validator(mode="after")
    def _fills_its_vms(self) -> Self:
        if (self.kind == "tpu") != bool(self.topology):
            raise ValueError("a TPU needs a `topology`, and a GPU has none")
        if self.chips % self.chips_per_vm:
            raise ValueError(f"{self.chips} chips do not fill VMs of {self.chips_per_vm}")
        return self

    def named(self, name: str) -> Accelerator:
        name, vms = CUSTOM + name.lower(), self.chips // self.chips_per_vm
        devices = self.chips * self.devices_per_chip
        return Accelerator(name, self.kind, name, self.topology, self.chips, vms, devices, self.gke_label)

"""What the targets whose own model calls can go through the proxy have in common."""

from truegate.core.interfaces import Answer, Charge, Context, Requirements, Target
from truegate.proxy.settings import Proxy


class Proxied(Target, frozen=True, kw_only=True):
    """With a `proxy`, its model calls are counted, and its trials are not."""

    proxy: Proxy | None = None

    def charge(self) -> Charge | None:
        return None if self.proxy else super().charge()

    def with_proxy(self, needs: Requirements) -> Requirements:
        return self.proxy.planned(needs) if self.proxy else needs


class AppRoute(Proxied, frozen=True, kw_only=True):
    """A route of a server that the user starts."""

    def __post_init__(self) -> None:
        if self.proxy and not self.proxy.port:
            raise ValueError(
                "a server that you start needs one address for its models. Give `proxy` a `port`."
            )

    def served(self, answer: Answer, context: Context) -> Answer:
        if not self.proxy:
            return answer
        from truegate.proxy.server import ProxyServer

        return ProxyServer(self.proxy, self, context).around(answer)

"""Prints withy's table of prices and windows, from the installed genai-prices package.

pip install --upgrade genai-prices
python shared/run/renew_models.py > shared/run/src/settings/price/models.tsv
"""

from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from genai_prices.data import providers

PROVIDERS = ("anthropic", "openai", "openrouter")
RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
# OpenAI's large windows include this much, which only the reply can use.
OPENAI_REPLY = 128_000
OPENAI_LARGE = 400_000


def names(model: Any) -> list[str]:
    clauses = getattr(model.match, "or_", [model.match])
    return sorted({model.id, *(it.equals for it in clauses if hasattr(it, "equals"))})


def row(provider: str, model: Any) -> list[object] | None:
    price = model.get_prices(datetime.now(UTC))
    rates: list[Any] = [getattr(price, name, None) for name in RATES]
    if rates[0] is None or rates[1] is None:
        return None
    rates = [rates[0] if rate is None else rate for rate in rates]
    window = model.context_window or 0
    if window >= OPENAI_LARGE and (provider == "openai" or model.id.startswith("openai/")):
        window -= OPENAI_REPLY
    cells: list[object] = [window, *(getattr(rate, "base", rate) for rate in rates)]
    if tiers := getattr(rates[0], "tiers", None):
        # With several tiers, the dearest is counted from the first, so that no budget is passed.
        dearest = [
            rate.tiers[-1].price if getattr(rate, "tiers", None) else base
            for rate, base in zip(rates, cells[1:], strict=True)
        ]
        cells += [tiers[0].start, *dearest]
    return cells


def main() -> None:
    print(
        f"# From genai-prices {version('genai-prices')}, copyright Pydantic Services Inc., "
        "under the MIT licence.\n"
        "# Name, window (0 if unknown), and dollars for a million tokens: input, output, "
        "cache read, cache write."
    )
    print("# Then, for some, the input past which a call is dearer, and the same four prices.")
    for provider in (it for it in providers if it.id in PROVIDERS):
        for model in provider.models:
            if cells := row(provider.id, model):
                for name in names(model):
                    print(f"{provider.id}/{name}", *cells, sep="\t")


if __name__ == "__main__":
    main()

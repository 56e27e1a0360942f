"""How near texts are in meaning, by a small embedding model on the CPU. It needs Retinue's extra `report`."""

from functools import cache, lru_cache
from typing import Any

MODEL = "Xenova/all-MiniLM-L6-v2"
"""sentence-transformers' model of that name, for English, as 23 MB of ONNX."""

_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"


class NoModel(Exception):
    """The model cannot be used here. The message says why."""


def similarities(query: str, texts: list[str]) -> list[float]:
    """The cosine of each text with the query."""
    return [float(_vector(query) @ _vector(text)) for text in texts]


@lru_cache(maxsize=10_000)
def _vector(text: str) -> Any:
    tokenizer, session = _model()
    tokens = tokenizer.encode(text)
    given = {"input_ids": [tokens.ids], "attention_mask": [tokens.attention_mask], "token_type_ids": [tokens.type_ids]}
    mean = session.run(None, given)[0][0].mean(axis=0)
    return mean / (mean @ mean) ** 0.5


@cache
def _model() -> tuple[Any, Any]:
    try:
        import onnxruntime
        from tokenizers import Tokenizer
    except ImportError:
        raise NoModel("`pip install onnxruntime tokenizers` would add a search by meaning") from None
    from huggingface_hub import hf_hub_download

    try:
        vocabulary = hf_hub_download(MODEL, "tokenizer.json", revision=_REVISION)
        weights = hf_hub_download(MODEL, "onnx/model_quantized.onnx", revision=_REVISION)
    except Exception as error:  # the hub's errors, its HTTP client's and the disk's share no base class
        raise NoModel(f"{MODEL} could not be downloaded ({type(error).__name__})") from None
    tokenizer = Tokenizer.from_file(vocabulary)
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # more would spin-wait, on the cores that the language model needs
    return tokenizer, onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])

"""Labels the text that a request stores, before the transaction, because the embedder is too slow for one."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from companion.core.embedding import WordEmbedder
from companion.core.types.requests import RequestKind
from companion.memory.nlp.classifier import StatementLabel, load_classifier
from companion.memory.nlp.labelling import StatementLabeller
from companion.requests.request import Request, RequestContext


def label_requests(context: RequestContext, requests: Sequence[Request], embedder: WordEmbedder) -> list[Request]:
    """Return `requests` with `labels`, without imperatives that are advice or a task ("remember to eat"). Blocking."""
    results = []
    for request in requests:
        if request.kind is RequestKind.REMEMBER or (request.kind is RequestKind.CORRECT and request.subject):
            text = (
                context.message.text[slice(*request.span)]
                if request.is_imperative
                else context.get_text_to_store(request)
            )
            # The user has already said that it is worth keeping.
            (labels,) = StatementLabeller(load_classifier(), embedder, keep_threshold=-inf).label_statements([text])
            request = replace(request, labels=labels)
        if not request.is_imperative or StatementLabel.INSTRUCTION in request.labels:
            results.append(request)
    return results

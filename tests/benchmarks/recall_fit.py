"""Fits the ranking weights and reports leave-one-conversation-out cross-validation scores."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from companion.core.types.recall import RecallRequest
from companion.memory.recall.ranking import WEIGHTS
from companion.memory.recall.relevance import compute_relevance_mask
from companion.store.sql import execute_sql
from tests.benchmarks.recall_data import LIMIT, QUERY_FORMS, build_parser, load_conversations, open_imported_app
from tests.support.services import get_db, get_services

L2_PENALTY = 3e-4


@dataclass(frozen=True)
class QuerySample:
    conversation: str
    corpus: str
    form: str
    signals: np.ndarray
    """A matrix with one row per relevant message segment and one column per signal."""
    ids: list[str]
    evidence: set[str]

    def compute_recall(self, weights):
        order = np.argsort(-self.signals @ weights)
        top_ids = list(dict.fromkeys(self.ids[row] for row in order))[:LIMIT]
        return len(self.evidence.intersection(top_ids)) / len(self.evidence)


async def collect_samples(directory, cache_directory):
    samples = []
    for conversation in load_conversations(directory):
        async with open_imported_app(conversation, cache_directory) as (app, persona_id):
            db, recall = get_db(app), get_services(app).recall
            imported_ids = await db.read(lambda db: dict(execute_sql(db, "SELECT id, imported_id FROM message")))
            for question, form in ((question, form) for question in conversation.questions for form in QUERY_FORMS):
                signals, ids = np.empty((0, len(WEIGHTS))), []
                if result := await db.read(
                    recall.collect_candidates, RecallRequest(persona_id=persona_id, text=question[form])
                ):
                    mask = compute_relevance_mask(result) & result.table.is_message[result.matches.indices]
                    signals = np.stack([result.signals[name][mask] for name in WEIGHTS], 1)
                    ids = [imported_ids[owner_id] for owner_id in result.table.owner_id[result.matches.indices[mask]]]
                name = conversation.transcript.stem
                samples.append(QuerySample(name, conversation.corpus, form, signals, ids, set(question["evidence"])))
    return samples


def fit_weights(samples):
    """Minimise a smooth surrogate for the evidence ranked below `LIMIT`, weighting each corpus equally."""
    corpora = [sample.corpus for sample in samples]
    gaps, importance = [], []
    for sample in samples:
        for row in (row for row, key in enumerate(sample.ids) if key in sample.evidence):
            gaps.append(np.delete(sample.signals, row, 0) - sample.signals[row])
            importance.append(1 / len(sample.evidence) / corpora.count(sample.corpus))
    group_index = np.repeat(np.arange(len(gaps)), [len(gap) for gap in gaps])
    gaps, importance = np.concatenate(gaps, dtype=np.float32), np.array(importance) / sum(importance)
    scale = gaps.std(0) + 1e-6
    gaps /= scale

    def compute_loss(weights):
        outranks = expit(gaps @ weights.astype(np.float32))
        rank = 1 + np.bincount(group_index, outranks, len(importance))
        miss_rate = rank**2 / (rank**2 + LIMIT**2)
        slope = (importance * 2 * miss_rate * (1 - miss_rate) / rank)[group_index] * outranks * (1 - outranks)
        gradient = slope.astype(np.float32) @ gaps + 2 * L2_PENALTY * weights
        return importance @ miss_rate + L2_PENALTY * weights @ weights, gradient

    return minimize(compute_loss, np.ones(len(WEIGHTS)), jac=True, method="L-BFGS-B", options={"maxiter": 30}).x / scale


def print_report(samples):
    training = [sample for sample in samples if sample.form == QUERY_FORMS[0]]
    scores = defaultdict(list)
    for name in dict.fromkeys(sample.conversation for sample in samples):
        weights = fit_weights([sample for sample in training if sample.conversation != name])
        for sample in (sample for sample in samples if sample.conversation == name):
            scores[f"{sample.corpus} {sample.form}"].append(sample.compute_recall(weights))
    for name, values in scores.items():
        print(f"{name:<20} {np.mean(values):.3f} cross-validated")
    print("WEIGHTS =", dict(zip(WEIGHTS, fit_weights(training).round(1).tolist(), strict=True)))


if __name__ == "__main__":
    arguments = build_parser(__doc__).parse_args()
    print_report(asyncio.run(collect_samples(arguments.directory, arguments.homes)))

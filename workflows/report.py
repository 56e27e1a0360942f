"""A cited report on a question, from a folder of documents.

This is workflow code, so it must be deterministic. Whatever reads a file or asks a model is in `activities/`.
"""

from activities.report import Claim, Draft, Request, collector, extractor, fact_checker, writer
from retinue import Run, team


@team(concurrency=4)
async def report(run: Run, request: Request) -> str:
    """Answers a question from a folder of documents, with citations."""
    passages = await run.call(collector, request)
    prompts = [f"Passage:\n{passage.text}\n\nQuestion: {request.question}" for passage in passages]
    findings = await run.map(extractor, prompts)
    claims = [
        Claim(question=request.question, text=finding.statement, source=passage)
        for passage, finding in zip(passages, findings, strict=True)
        if finding.statement.strip()
    ]
    verdicts = await run.map(fact_checker, claims)
    return await run.call(writer, Draft(question=request.question, verdicts=verdicts))

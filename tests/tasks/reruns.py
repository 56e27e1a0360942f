"""What the tests of `--latest` and `--refresh` share."""


def redone(run):
    return {task.key for task in run.tasks if not task.reused}


def dry_run(lab, run, *flags):
    return lab.json("rerun", run, "--dry-run", *flags)


def decide(lab, run, decision="approve", **more):
    [review] = lab.reviews(run)
    lab.do.decide(review.review_id, decision, **more)
    return review

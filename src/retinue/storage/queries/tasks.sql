-- name: apply
SELECT a.applied, a.status, a.attempt, a.head, a.paused,
       (SELECT count(*) FROM retinue.events e
        WHERE e.task_id = ($task_ids::text[])[a.ordinality] AND e.event_type = 'hint_given') AS hints,
       (SELECT max(l.task_key) FROM retinue.listeners l WHERE l.run_id = ($changed_runs::text[])[a.ordinality]
          AND l.task_key IN ('', ($task_keys::text[])[a.ordinality]) AND l.ends_at > now()) AS listener
FROM retinue.apply($changes, $is_retry, $changed_runs, $run_ids, $digests, $key_id, $sizes, $bodies) WITH ORDINALITY a
ORDER BY a.ordinality;

-- name: get
SELECT t.*, r.trace_id FROM retinue.tasks t JOIN retinue.runs r USING (run_id) WHERE task_id = ANY ($task_ids::text[]);

-- name: for_attempt
SELECT t.*, r.trace_id, s.key_id AS input_key_id, s.body AS input_body,
       a.status AS last_status, a.dispatched_at AS last_dispatched_at,
       r.budget_tokens AS run_budget_tokens, r.budget_usd AS run_budget_usd,
       EXISTS (SELECT FROM retinue.calls c WHERE c.task_id = t.task_id) AS has_calls,
       EXISTS (SELECT FROM retinue.calls c WHERE c.task_id = t.task_id AND c.attempt = t.attempt
               AND c.replay) AS progressed,
       a.status = 'running' AND EXISTS (SELECT FROM retinue.workers w
           WHERE w.worker_id = a.worker_id AND w.seen_at > clock_timestamp() - interval '1.5 seconds') AS worker_lives
FROM retinue.tasks t
JOIN retinue.runs r USING (run_id)
LEFT JOIN retinue.snapshots s ON s.digest = t.input
LEFT JOIN retinue.attempts a ON a.task_id = t.task_id AND a.number = t.attempt
WHERE t.task_id = $task_id;

-- name: last_retry
SELECT * FROM retinue.events WHERE task_id = $task_id AND event_type = 'task_retrying' ORDER BY seq DESC LIMIT 1;

-- name: state
SELECT true AS applied, t.status, t.attempt, t.head,
       CASE WHEN root.status = 'paused' THEN 'run' WHEN t.pause_requested THEN 'task' END AS paused,
       (SELECT count(*) FROM retinue.events e WHERE e.task_id = t.task_id AND e.event_type = 'hint_given') AS hints,
       (SELECT max(l.task_key) FROM retinue.listeners l
        WHERE l.run_id = t.run_id AND l.task_key IN ('', t.key) AND l.ends_at > now()) AS listener
FROM retinue.tasks t JOIN retinue.tasks root ON root.task_id = t.root_id WHERE t.task_id = $task_id;

-- name: by_key
SELECT t.*, r.trace_id FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
WHERE t.root_id = $root_id AND key = $key AND parent_id IS NOT NULL;

-- name: keys
SELECT key FROM retinue.tasks WHERE root_id = $root_id AND parent_id IS NOT NULL ORDER BY n LIMIT 2000;

-- name: children
SELECT t.*, r.trace_id FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
WHERE parent_id = $parent_id AND (task_id NOT IN (SELECT unnest($known::text[])) OR error_type = 'marked_wrong')
ORDER BY n;

-- name: subtrees
WITH RECURSIVE tree AS (
    SELECT * FROM retinue.tasks WHERE task_id = ANY ($task_ids::text[])
    UNION ALL
    SELECT t.* FROM retinue.tasks t JOIN tree ON t.parent_id = tree.task_id
)
SELECT tree.*, r.trace_id FROM tree JOIN retinue.runs r USING (run_id) ORDER BY n;

-- name: still_open
SELECT t.*, r.trace_id FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
WHERE t.root_id = $root_id AND ended_at IS NULL AND parent_id IS NOT NULL ORDER BY n;

-- name: delegated_count
SELECT count(*) FROM retinue.tasks t JOIN retinue.tasks parent ON parent.task_id = t.parent_id
WHERE t.root_id = $root_id AND t.depth > 1 AND t.step IS NULL AND parent.kind NOT IN ('team', 'group', 'loop');

-- name: groups_above
WITH RECURSIVE up AS (
    SELECT * FROM retinue.tasks WHERE task_id = $task_id
    UNION ALL
    SELECT t.* FROM retinue.tasks t JOIN up ON t.task_id = up.parent_id
)
SELECT up.*, r.trace_id FROM up JOIN retinue.runs r USING (run_id)
WHERE parent_id IS NOT NULL AND kind IN ('team', 'group', 'loop');

-- name: predecessors
SELECT DISTINCT ON (identity) t.*, r.trace_id
FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
WHERE t.run_id IN ($run_id, $forked_from) AND identity = ANY ($identities::text[])
  AND t.root_id <> $root_id AND r.forgotten_at IS NULL
ORDER BY identity, t.run_id = $run_id DESC, n DESC;

-- name: not_forgotten
SELECT t.*, r.trace_id FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
WHERE task_id = ANY ($task_ids::text[]) AND r.forgotten_at IS NULL;

-- name: events
SELECT * FROM retinue.events
WHERE task_id = ANY ($task_ids::text[]) AND event_type = ANY ($event_types::text[]) ORDER BY n;

-- name: failed_tool_calls
SELECT DISTINCT ON (task_id, name) * FROM retinue.calls
WHERE task_id = ANY ($task_ids::text[]) AND kind = 'tool' AND NOT replay;

-- name: journals
SELECT * FROM retinue.calls WHERE task_id = ANY ($task_ids::text[]) AND replay ORDER BY n;

-- name: journal_since
SELECT * FROM retinue.calls WHERE task_id = $task_id AND replay AND attempt >= $attempt ORDER BY n;

-- name: file_versions
SELECT * FROM retinue.calls WHERE task_id = ANY ($task_ids::text[]) AND kind = 'files' AND position = $key AND replay;

-- name: files_left
SELECT c.result FROM retinue.tasks t JOIN retinue.calls c USING (task_id)
WHERE t.parent_id = $parent_id AND t.status = 'succeeded' AND c.kind = 'files' AND c.position = 'files.end' AND c.replay;

-- name: sealed
-- For each task the end of its chain, and a digest of the state that no event repeats and that cannot change once
-- the execution has ended. `integrity/state.py` computes the same.
SELECT t.task_id, t.seq, t.head, encode(sha256(convert_to(concat(
    json_build_array(t.kind, t.step, t.identity, t.version, t.model, t.reasoning, t.review, t.retry_count,
                     t.max_retries, encode(float8send(t.confidence), 'hex'), retinue.micros(t.created_at),
                     retinue.micros(t.started_at), retinue.micros(t.ended_at)),
    (SELECT string_agg(json_build_array(number, status, error, error_type, worker_id, retinue.micros(started_at),
                                        retinue.micros(ended_at))::text, '' ORDER BY number)
     FROM retinue.attempts WHERE task_id = t.task_id),
    (SELECT string_agg(json_build_array(review_id, position, decision, retinue.micros(opened_at),
                                        retinue.micros(decided_at))::text, '' ORDER BY review_id COLLATE "C")
     FROM retinue.reviews WHERE task_id = t.task_id),
    (SELECT string_agg(json_build_array(name, version, format)::text, '' ORDER BY name COLLATE "C", version)
     FROM retinue.artifacts WHERE task_id = t.task_id),
    (SELECT string_agg(json_build_array(attempt, position, kind, name, basis, effect, arguments, result, format,
                                        reasoning, replay, heritable, input_tokens, output_tokens,
                                        encode(float8send(usd), 'hex'), retinue.micros(started_at),
                                        retinue.micros(ended_at))::text, '' ORDER BY n)
     FROM retinue.calls WHERE task_id = t.task_id)
), 'UTF8')), 'hex') AS state
FROM retinue.tasks t WHERE t.root_id = $root_id AND t.parent_id IS NOT NULL
  AND t.n > coalesce((SELECT n FROM retinue.tasks WHERE task_id = $after), 0) ORDER BY t.n LIMIT $limit;

-- name: heads
-- What the seal of execution $1 covers: for each task the end of its chain, and a digest of the state that no event
-- repeats and that cannot change once the execution has ended. `keeping/state.py` computes the same.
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
), 'UTF8')), 'hex')
FROM retinue.tasks t WHERE t.root_id = $1 AND t.parent_id IS NOT NULL ORDER BY t.n;

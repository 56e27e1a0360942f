-- name: ping
SELECT FROM retinue.runs LIMIT 0;

-- name: find_run
SELECT * FROM retinue.run_states WHERE run_id = coalesce(
    (SELECT run_id FROM retinue.runs WHERE run_id = $name),
    (SELECT run_id FROM retinue.runs WHERE trace_id = $name),
    (SELECT run_id FROM retinue.tasks WHERE task_id = $name));

-- name: last_run
SELECT * FROM retinue.run_states WHERE run_id = (
    SELECT run_id FROM retinue.tasks t
    WHERE parent_id IS NULL
      AND ($teams::text[] IS NULL OR (SELECT team FROM retinue.runs WHERE run_id = t.run_id) = ANY ($teams))
    ORDER BY n DESC LIMIT 1);

-- name: runs
SELECT * FROM retinue.run_states r
WHERE ($teams::text[] IS NULL OR team = ANY ($teams)) AND ($thread::text IS NULL OR thread = $thread)
  AND ($forked_from::text IS NULL OR forked_from = $forked_from)
  AND ($agent::text IS NULL OR EXISTS (
      SELECT FROM retinue.tasks t
      WHERE t.root_id = r.root_id AND t.agent = $agent AND t.parent_id IS NOT NULL
        AND ($version::text IS NULL OR starts_with(t.version, $version) AND t.status <> 'skipped') OFFSET 0))
  AND ($statuses::text[] IS NULL OR status = ANY ($statuses)
       OR 'partial' = ANY ($statuses) AND status = 'succeeded' AND failed_tasks > 0)
  AND retinue.has_labels(labels, $labels)
  AND ($search::text IS NULL OR EXISTS (SELECT FROM retinue.search_backlog b WHERE b.root_id = r.root_id)
       OR EXISTS (SELECT FROM retinue.search_index s WHERE s.task_id = r.root_id AND s.grams @@ $search::tsquery))
  AND ($since::timestamptz IS NULL OR created_at >= $since)
  AND ($until::timestamptz IS NULL OR created_at < $until)
  AND ($after::text IS NULL
       OR (created_at, run_id) < ((SELECT created_at FROM retinue.runs WHERE run_id = $after), $after))
ORDER BY created_at DESC, run_id DESC LIMIT $limit OFFSET $offset;

-- name: forks
SELECT run_id FROM retinue.runs WHERE forked_from = $run_id ORDER BY created_at DESC LIMIT 20;

-- name: team_names
SELECT DISTINCT team FROM retinue.runs ORDER BY team;

-- name: last_runs
SELECT r.* FROM unnest($schedules::text[]) wanted, LATERAL (
    SELECT * FROM retinue.run_states WHERE schedule = wanted ORDER BY created_at DESC LIMIT 1) r;

-- name: listed_tasks
-- When the planner expects few rows, it hashes and sorts all tasks, where it should walk their index for one page. So the
-- roots are compared within a CASE, for which it expects many rows, and a search joins by ANY, which it cannot hash.
SELECT t.*, r.team, r.forgotten_at FROM retinue.tasks t
JOIN retinue.runs r ON CASE WHEN $search::text IS NULL THEN r.run_id = t.run_id ELSE r.run_id = ANY (ARRAY[t.run_id]) END
WHERE t.parent_id IS NOT NULL
  AND CASE WHEN $root_id::text IS NULL THEN CASE WHEN t.root_id = r.root_id THEN true END ELSE t.root_id = $root_id END
  AND ($search::text IS NULL OR t.n = ANY (ARRAY(SELECT * FROM retinue.tasks_to_search($search::tsquery))))
  AND ($teams::text[] IS NULL OR r.team = ANY ($teams)) AND ($agent::text IS NULL OR t.agent = $agent)
  AND ($version::text IS NULL OR starts_with(t.version, $version)) AND ($step::text IS NULL OR t.step = $step)
  AND retinue.has_labels(r.labels, $labels)
  AND ($statuses::text[] IS NULL OR t.status = ANY ($statuses))
  AND ($since::timestamptz IS NULL OR t.created_at >= $since)
  AND ($until::timestamptz IS NULL OR t.created_at < $until)
  AND ($after::bigint IS NULL OR CASE WHEN $root_id IS NULL THEN t.n < $after ELSE t.n > $after END)
ORDER BY CASE WHEN $root_id IS NULL THEN t.n END DESC, CASE WHEN $root_id IS NOT NULL THEN t.n END
LIMIT $limit OFFSET $offset;

-- name: children
SELECT t.*, r.team, r.forgotten_at FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
WHERE t.parent_id = $parent_id AND ($statuses::text[] IS NULL OR t.status = ANY ($statuses))
ORDER BY t.n LIMIT $limit OFFSET $offset;

-- name: child_counts
SELECT parent_id, count(*) FROM retinue.tasks
WHERE parent_id = ANY ($parent_ids::text[]) AND ($statuses::text[] IS NULL OR status = ANY ($statuses))
GROUP BY parent_id;

-- name: task
SELECT * FROM retinue.tasks WHERE task_id = $task_id;

-- name: ancestors
WITH RECURSIVE up AS (
    SELECT parent_id, key, depth FROM retinue.tasks WHERE task_id = $task_id
    UNION ALL
    SELECT t.parent_id, t.key, t.depth FROM retinue.tasks t JOIN up ON t.task_id = up.parent_id
)
SELECT key FROM up WHERE depth > 0 ORDER BY depth;

-- name: calls
SELECT * FROM retinue.calls WHERE task_id = $task_id ORDER BY n;

-- name: task_reviews
SELECT v.*, t.key AS task_key, t.kind AS task_kind, t.agent, t.input, r.team
FROM retinue.reviews v JOIN retinue.tasks t USING (task_id) JOIN retinue.runs r ON r.run_id = v.run_id
WHERE v.task_id = $task_id AND r.forgotten_at IS NULL ORDER BY v.opened_at, v.review_id;

-- name: tasks
SELECT * FROM retinue.tasks WHERE root_id = $root_id AND parent_id IS NOT NULL
ORDER BY n LIMIT $limit OFFSET $offset;

-- name: notable_tasks
SELECT * FROM (
    SELECT * FROM retinue.tasks WHERE root_id = $root_id AND parent_id IS NOT NULL
    ORDER BY CASE WHEN status IN ('succeeded', 'skipped') THEN 1 WHEN status = 'pending' THEN 2 ELSE 0 END,
             ended_at DESC NULLS FIRST, n
    LIMIT $limit) notable
ORDER BY n;

-- name: status_counts
SELECT status, count(*) FROM retinue.tasks WHERE root_id = $root_id AND parent_id IS NOT NULL
GROUP BY status ORDER BY status;

-- name: attempts
SELECT * FROM retinue.attempts WHERE task_id = ANY ($task_ids::text[]) ORDER BY number;

-- name: seal
SELECT hash FROM retinue.events WHERE task_id = $root_id AND event_type = 'run_finished';

-- name: events
SELECT * FROM retinue.events WHERE run_id = $run_id AND n > $after AND ($key::text IS NULL OR task_key = $key)
ORDER BY n LIMIT $limit;

-- name: start_event
SELECT * FROM retinue.events WHERE task_id = $root_id AND event_type = 'run_started';

-- name: last_pause_event
SELECT * FROM retinue.events WHERE task_id = $task_id AND event_type IN ('run_paused', 'pause_requested')
ORDER BY seq DESC LIMIT 1;

-- name: reviews
SELECT v.*, t.key AS task_key, t.kind AS task_kind, t.agent, t.input, r.team
FROM retinue.reviews v JOIN retinue.tasks t USING (task_id) JOIN retinue.runs r ON r.run_id = v.run_id
WHERE ($teams::text[] IS NULL OR r.team = ANY ($teams))
  AND ($run_id::text IS NULL OR v.run_id = $run_id) AND ($decided OR $past OR v.decision IS NULL)
  AND ($review_id::text IS NULL OR v.review_id = $review_id) AND retinue.has_labels(r.labels, $labels)
  AND (NOT $past OR v.decision <> 'cancelled')
ORDER BY CASE WHEN $past THEN v.decided_at END DESC, v.opened_at, v.review_id LIMIT $limit OFFSET $offset;

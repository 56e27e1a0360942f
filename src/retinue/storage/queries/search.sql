-- name: claim
UPDATE retinue.search_backlog SET free_at = now() + interval '1 minute'
WHERE root_id = (
    SELECT b.root_id FROM retinue.search_backlog b
    WHERE b.free_at <= now() AND (SELECT ended_at IS NOT NULL FROM retinue.tasks WHERE task_id = b.root_id)
    ORDER BY b.free_at LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING root_id, indexed_up_to, free_at;

-- name: tasks
SELECT t.task_id, t.n, t.input, t.output, t.error,
       CASE WHEN t.parent_id IS NULL THEN t.run_id ELSE t.key END AS name,
       CASE WHEN t.parent_id IS NULL THEN r.labels ELSE '{}' END AS labels
FROM retinue.tasks t JOIN retinue.runs r USING (run_id)
WHERE t.root_id = $root_id AND t.n > $after ORDER BY t.n LIMIT $limit;

-- name: add
-- `forget` takes the claim away, so that what it has erased cannot come back here.
WITH claimed AS (
    SELECT root_id FROM retinue.search_backlog WHERE root_id = $root_id AND free_at = $claimed_until FOR UPDATE
), added AS (
    INSERT INTO retinue.search_index
    SELECT task_id, t.n, array_to_tsvector(string_to_array(grams, ' '))
    FROM claimed, unnest($task_ids::text[], $grams::text[]) given (task_id, grams) JOIN retinue.tasks t USING (task_id)
    ON CONFLICT DO NOTHING
), done AS (
    DELETE FROM retinue.search_backlog WHERE root_id IN (TABLE claimed) AND $up_to::bigint IS NULL
)
UPDATE retinue.search_backlog SET indexed_up_to = $up_to, free_at = now()
WHERE root_id IN (TABLE claimed) AND $up_to IS NOT NULL;

-- name: give_up
UPDATE retinue.search_backlog SET free_at = 'infinity' WHERE root_id = $root_id AND free_at = $claimed_until;

-- name: reopen
INSERT INTO retinue.search_backlog (root_id) SELECT task_id FROM retinue.tasks WHERE run_id = $run_id AND parent_id IS NULL
ON CONFLICT (root_id) DO UPDATE SET indexed_up_to = 0, free_at = now();

-- name: erase
DELETE FROM retinue.search_index WHERE task_id IN (SELECT task_id FROM retinue.tasks WHERE run_id = $run_id);

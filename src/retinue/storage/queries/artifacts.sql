-- name: publish
INSERT INTO retinue.artifacts (root_id, name, version, task_id, content, format)
SELECT $1, $2, coalesce(max(version), 0) + 1, $3, $4, $5 FROM retinue.artifacts WHERE root_id = $1 AND name = $2
RETURNING version;

-- name: get
-- Version $3, or with null the latest.
SELECT * FROM retinue.artifacts WHERE root_id = $1 AND name = $2 AND ($3::int IS NULL OR version = $3)
ORDER BY version DESC LIMIT 1;

-- name: latest
SELECT DISTINCT ON (name) a.*, t.key AS task_key, s.size
FROM retinue.artifacts a JOIN retinue.tasks t USING (task_id) LEFT JOIN retinue.snapshots s ON s.digest = a.content
WHERE a.root_id = $1 ORDER BY name, a.version DESC;

-- name: all
SELECT * FROM retinue.artifacts WHERE root_id = $1 ORDER BY name, version;

-- name: written_by
SELECT * FROM retinue.artifacts WHERE task_id = ANY ($1::text[]) ORDER BY name, version;

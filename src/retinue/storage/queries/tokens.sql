-- name: add
INSERT INTO retinue.tokens AS t (name, role, digest, teams, expires_at)
VALUES ($name, $role, $digest, $teams, clock_timestamp() + make_interval(secs => $seconds))
ON CONFLICT (name) DO UPDATE SET role = t.role WHERE t.digest = $digest RETURNING name;

-- name: find
SELECT name, role, teams, created_at, expires_at, false AS expired FROM retinue.tokens
WHERE digest = $digest AND (expires_at IS NULL OR expires_at > clock_timestamp());

-- name: all
SELECT name, role, teams, created_at, expires_at, coalesce(expires_at <= clock_timestamp(), false) AS expired
FROM retinue.tokens ORDER BY name;

-- name: remove
DELETE FROM retinue.tokens WHERE name = $name;

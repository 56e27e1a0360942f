-- name: reserve
SELECT * FROM retinue.reserve($requests);

-- name: sweep
DELETE FROM retinue.permits WHERE state IN ('waiting', 'settled') AND touched_at < now() - interval '2 minutes';

-- name: get
SELECT digest, key_id, body FROM retinue.snapshots WHERE digest = ANY ($digests::text[]);

-- name: sizes
SELECT digest, size FROM retinue.snapshots WHERE digest = ANY ($digests::text[]);

-- name: store
SELECT retinue.keep($run_ids, $digests, $key_id, $sizes, $bodies);

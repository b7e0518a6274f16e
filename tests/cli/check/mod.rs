//! `lint`, `diff` and `get-crds`.

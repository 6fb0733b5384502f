//! Each refusal points at the user's line and says what to do.
//!
//! `TRYBUILD=overwrite` records new messages.

#[test]
fn refusals_match_their_snapshots() {
    trybuild::TestCases::new().compile_fail("tests/frames/refused/*.rs");
}

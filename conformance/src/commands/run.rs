//! `lanfirst-conformance run`.

use crate::Outcome;

#[derive(clap::Args)]
pub struct Args {}

pub fn main(_args: Args) -> Outcome {
    Err("this build holds no vectors".into())
}

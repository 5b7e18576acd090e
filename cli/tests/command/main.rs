//! The built command, as its users run it. Everything stays on 127.0.0.1, and nothing needs root.
#![cfg(all(unix, feature = "http"))]

#[path = "../../../host/tests/support/http_server.rs"]
mod http_server;
mod machine;
mod relay;

mod contract;
mod file_systems;
mod folders;
mod formats;
mod input;
mod links;
mod parts;
mod reruns;
mod stopping;
mod targets;
mod updates;

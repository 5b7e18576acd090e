//! A whole node, for a driver in C.

mod action;
mod event;
mod jobs;
mod life;
mod network;
mod state;
mod transfers;
mod writes;

//! The embedding API, as a host uses it: real threads, processes and files.

mod actors;
mod calls;
mod delivery;
mod generations;
mod harness;
mod lifetime;

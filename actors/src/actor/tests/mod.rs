//! What only the runtime's own messages can provoke.

mod panics;
mod repeats;

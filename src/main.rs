//! The `outlast` binary.

fn main() {
    outlast::keeper::run_if_requested();
}

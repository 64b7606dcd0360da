//! All that Outlast does differently on Linux, macOS and Windows. No other crate of ours asks which
//! system it is on.
//!
//! | seam | modules | Linux | macOS | Windows |
//! |---|---|---|---|---|
//! | the transport | [`transport`] | Unix sockets | Unix sockets | named pipes |
//! | starting a keeper | [`keeper`], [`daemon`] | a fork | a new program | a new program |
//! | the process tree | [`job`], [`processes`], [`group`] | a subreaper | libproc | a Job Object |
//!
//! [`files`], [`console`], [`signals`] and [`shell`] hold the smaller differences. Each module has the
//! same items in `unix/` and in `windows/`, and the types that both use are in `shared.rs`.
//!
//! This crate is a part of `outlast`, with no stable API of its own.

#![allow(unsafe_code, reason = "this crate makes the system calls")]

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod os;
mod shared;
mod table;

pub use os::{
    CAN, NAME, console, daemon, files, group, job, keeper, processes, shell, signals, transport,
};
pub use shared::*;
pub use table::{Process, ProcessTable};

/// Has the system call a function before `main`.
#[macro_export]
macro_rules! before_main {
    ($function:path) => {
        const _: () = {
            #[used]
            #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
            #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
            #[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
            static CONSTRUCTOR: extern "C" fn() = {
                extern "C" fn run() {
                    $function();
                }
                run
            };
        };
    };
}

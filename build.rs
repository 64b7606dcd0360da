//! Links the small `outlast` program statically in a release build, where the system has a static glibc.
//!
//! Each verb and each job starts that program, and loading and relocating took half of such a start.
//! Cargo can ask for `crt-static` only for a whole build, and `outlast-full` must stay dynamic to look
//! up host names as the system does.
//!
//! The code that a short job runs is also put side by side, by `src/hot_code.ld`. Linux maps a
//! program 64 KiB at a time as it is run, and scattered code would make a job a tenth slower.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

/// The shared libraries that rustc asks the linker for.
const SHARED: [&str; 7] = ["c", "dl", "gcc_s", "m", "pthread", "rt", "util"];
/// A linker script that stands in for each of those.
const STATIC: &str = "GROUP(-l:libgcc.a -l:libgcc_eh.a -l:libdl.a -l:libpthread.a -l:librt.a -l:libutil.a -l:libc.a)";
const HOT_CODE: &str = "src/hot_code.ld";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    let (target, out) = (variable("TARGET"), PathBuf::from(variable("OUT_DIR")));
    // A debug build stays dynamic, so that tests and tools can preload libraries into it.
    let is_plain_build = variable("PROFILE") == "release"
        && target == variable("HOST")
        && target.ends_with("-linux-gnu")
        && env::var_os("RUSTC_LINKER").is_none()
        && !variable("CARGO_ENCODED_RUSTFLAGS").contains("sanitizer");
    // Some systems, such as Fedora, keep the static glibc in a package of its own.
    if env::var_os("CARGO_FEATURE_CLI").is_none() || !is_plain_build || !can_link(&out, "-static")?
    {
        return Ok(());
    }
    for library in SHARED {
        let script = if library == "m" { "INPUT(-l:libm.a)" } else { STATIC };
        fs::write(out.join(format!("lib{library}.so")), script)?;
    }
    for argument in [&format!("-L{}", out.display()), "-static", "-no-pie"] {
        println!("cargo::rustc-link-arg-bin=outlast={argument}");
    }
    println!("cargo::rerun-if-changed={HOT_CODE}");
    let script = format!("-T{}/{HOT_CODE}", variable("CARGO_MANIFEST_DIR"));
    // Some linkers, such as gold, cannot add a script to their own.
    if !variable("CARGO_ENCODED_RUSTFLAGS").contains("link") && can_link(&out, &script)? {
        println!("cargo::rustc-link-arg-bin=outlast={script}");
    }
    Ok(())
}

fn can_link(out: &Path, option: &str) -> io::Result<bool> {
    fs::write(out.join("empty.c"), "int main(void) { return 0; }")?;
    let link = Command::new("cc").current_dir(out).args([option, "empty.c", "-lm"]).output();
    Ok(link.is_ok_and(|link| link.status.success()))
}

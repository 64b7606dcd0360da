//! Who a process is, and objects that only this user can open.

use std::{
    ffi::c_void,
    io,
    os::windows::io::{AsRawHandle as _, OwnedHandle},
    ptr,
};

use windows_sys::Win32::{
    Foundation::LocalFree,
    Security::{
        Authorization::{
            ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW,
            SDDL_REVISION_1,
        },
        GetTokenInformation, IsTokenRestricted, PSID, SECURITY_ATTRIBUTES, TOKEN_INFORMATION_CLASS,
        TOKEN_QUERY, TokenIntegrityLevel, TokenUser,
    },
    System::Threading::{OpenProcessToken, PROCESS_QUERY_LIMITED_INFORMATION},
};

use super::{check, own, processes, wide};

/// What a process may do.
#[derive(PartialEq)]
pub(super) struct Standing {
    /// Its user's id, as text.
    pub(super) user: String,
    /// Its integrity level, which is higher when it is elevated and lower in a sandbox.
    pub(super) level: String,
    pub(super) is_restricted: bool,
}

impl Standing {
    pub(super) fn own() -> io::Result<Self> {
        Self::of(std::process::id())
    }

    pub(super) fn of(pid: u32) -> io::Result<Self> {
        let (process, mut token) =
            (processes::open(pid, PROCESS_QUERY_LIMITED_INFORMATION)?, ptr::null_mut());
        // SAFETY: the process's handle is open, and the token's is ours once the call has succeeded.
        let token = unsafe {
            check(OpenProcessToken(process.as_raw_handle(), TOKEN_QUERY, &raw mut token))?;
            own(token)?
        };
        Ok(Self {
            user: first_sid(&token, TokenUser)?,
            level: first_sid(&token, TokenIntegrityLevel)?,
            // SAFETY: the handle is open.
            is_restricted: unsafe { IsTokenRestricted(token.as_raw_handle()) } != 0,
        })
    }
}

/// For the classes whose answer begins with a pointer to an id.
fn first_sid(token: &OwnedHandle, class: TOKEN_INFORMATION_CLASS) -> io::Result<String> {
    // An id has 68 bytes at most. Pointers, for their alignment.
    let mut answer: [PSID; 32] = [ptr::null_mut(); 32];
    let (size, mut length, mut text) = (size_of_val(&answer) as u32, 0, ptr::null_mut());
    // SAFETY: at most `size` bytes are written. The id lies within `answer`, and `text` ends in a NUL.
    unsafe {
        let buffer = answer.as_mut_ptr().cast();
        check(GetTokenInformation(token.as_raw_handle(), class, buffer, size, &raw mut length))?;
        check(ConvertSidToStringSidW(answer[0], &raw mut text))?;
        let units: Vec<_> = (0..).map(|at| *text.add(at)).take_while(|&unit| unit != 0).collect();
        LocalFree(text.cast());
        Ok(String::from_utf16_lossy(&units))
    }
}

/// The rights to create an object with.
pub(super) struct Private(pub(super) SECURITY_ATTRIBUTES);

impl Private {
    /// This user alone, and none of their processes that is less trusted than this one.
    pub(super) fn for_pipe() -> io::Result<Self> {
        let Standing { user, level, .. } = Standing::own()?;
        Self::parse(&format!("D:P(A;;GA;;;{user})S:(ML;;NWNR;;;{level})"))
    }

    /// This user and the system, for all that is made inside it too.
    pub(super) fn for_directory() -> io::Result<Self> {
        Self::parse(&format!("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)", Standing::own()?.user))
    }

    fn parse(rights: &str) -> io::Result<Self> {
        let (text, mut descriptor) = (wide(rights), ptr::null_mut::<c_void>());
        // SAFETY: the text ends in a NUL, and the size may be left unasked.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &raw mut descriptor,
                ptr::null_mut(),
            )
        })?;
        Ok(Self(SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: descriptor,
            bInheritHandle: 0,
        }))
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        // SAFETY: the system allocated it for us.
        unsafe { LocalFree(self.0.lpSecurityDescriptor) };
    }
}

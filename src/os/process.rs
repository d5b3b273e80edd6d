//! This process, as the system sees it.
#![allow(unsafe_code)]

/// Runs no exit handler: a driver's can crash or hang while a worker is still inside it.
pub fn exit(status: i32) -> ! {
    // SAFETY: the call takes any status, and does not return.
    unsafe { libc::_exit(status) }
}

/// Lets other programs go before the calling thread. If the system refuses, it only runs as before.
pub fn lower_thread_priority() {
    // SAFETY: each call takes plain numbers, and affects only this thread's scheduling.
    unsafe {
        #[cfg(target_os = "linux")]
        {
            // The lowest would let a busy desktop stall a thread while it holds a lock that GPUs need.
            const NICENESS: i32 = 10;
            let current = libc::getpriority(libc::PRIO_PROCESS, 0);
            libc::setpriority(libc::PRIO_PROCESS, 0, current.max(NICENESS));
        }
        #[cfg(target_os = "macos")]
        libc::pthread_set_qos_class_self_np(libc::qos_class_t::QOS_CLASS_UTILITY, 0);
        #[cfg(windows)]
        {
            use windows_sys::Win32::System::Threading as threads;
            threads::SetThreadPriority(
                threads::GetCurrentThread(),
                threads::THREAD_PRIORITY_LOWEST,
            );
        }
    }
}

/// Lets `edit` change, in place, each of the arguments that `ps` shows. Only Linux allows it.
pub fn edit_arguments(mut edit: impl FnMut(&mut [u8])) {
    #[cfg(target_os = "linux")]
    {
        unsafe extern "C" {
            /// The C library points it at the first argument.
            static program_invocation_name: *mut libc::c_char;
        }
        // SAFETY: the C library sets it before `main`, and nothing changes it.
        let mut next = unsafe { program_invocation_name };
        for argument in std::env::args_os() {
            // SAFETY: Linux lays the arguments out in order, each with a NUL after it, in memory that
            // is writable and that nothing has borrowed. `next` has passed only arguments that were
            // found there, so it is at the start of this one.
            let shown =
                unsafe { std::slice::from_raw_parts_mut(next.cast::<u8>(), libc::strlen(next)) };
            if shown != argument.as_encoded_bytes() {
                return;
            }
            edit(shown);
            next = next.wrapping_add(shown.len() + 1);
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = &mut edit;
}

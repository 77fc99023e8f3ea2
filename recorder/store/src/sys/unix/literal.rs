//! Telling text that stands in the program's source from text that it made at run time.
//!
//! `--redact` may keep only the former. A `&'static str` may have been leaked, so only its address tells.

use std::ops::Range;

/// Whether `text` lies among the constants of the executable or library that this code is linked
/// into. It takes no lock, so it is safe in a signal handler.
pub fn is_literal(text: &str) -> bool {
    read_only_segments().any(|segment| segment.contains(&text.as_ptr().addr()))
}

#[cfg(target_os = "linux")]
fn read_only_segments() -> impl Iterator<Item = Range<usize>> {
    #[cfg(target_pointer_width = "32")]
    use libc::{Elf32_Ehdr as Header, Elf32_Phdr as Segment};
    #[cfg(target_pointer_width = "64")]
    use libc::{Elf64_Ehdr as Header, Elf64_Phdr as Segment};
    unsafe extern "C" {
        /// Linkers define this symbol in each module, at that module's own header.
        safe static __ehdr_start: Header;
    }
    let start = (&raw const __ehdr_start).addr();
    let table = std::ptr::with_exposed_provenance(start + __ehdr_start.e_phoff as usize);
    // SAFETY: the program headers are loaded with the header, and stay for as long as this code.
    let all: &[Segment] = unsafe { std::slice::from_raw_parts(table, __ehdr_start.e_phnum.into()) };
    let loaded = all.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
    let bias = start.wrapping_sub(loaded.clone().next().map_or(0, |first| first.p_vaddr as usize));
    loaded.filter(|segment| segment.p_flags & libc::PF_W == 0).map(move |segment| {
        let start = bias.wrapping_add(segment.p_vaddr as usize);
        start..start + segment.p_memsz as usize
    })
}

#[cfg(not(target_os = "linux"))]
fn read_only_segments() -> impl Iterator<Item = Range<usize>> {
    use libc::{c_char, c_ulong};
    unsafe extern "C" {
        /// The linker defines this symbol in each image, at that image's own Mach-O header.
        static __dso_handle: u8;
        fn getsegmentdata(header: *const u8, name: *const c_char, len: *mut c_ulong) -> *const u8;
    }
    let mut len = 0;
    // SAFETY: the call only reads the header and the commands after it, which stay for as long as this code.
    let start = unsafe { getsegmentdata(&raw const __dso_handle, c"__TEXT".as_ptr(), &mut len) };
    std::iter::once(start.addr()..start.addr() + len as usize)
}

//! The call stack, and the modules that its addresses lie in.

use crate::sys::{LoadedModule, VisitFrame};
use libc::{c_int, c_void};
use std::{ffi::CStr, fs::File, io::Read, path::PathBuf};

/// Calls `visit` for each call on the stack, innermost first.
#[inline(always)]
pub fn call_stack(mut visit: VisitFrame<'_>) {
    unsafe extern "C" {
        fn _Unwind_Backtrace(
            step: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
            data: *mut c_void,
        ) -> c_int;
    }
    extern "C" fn step(context: *mut c_void, data: *mut c_void) -> c_int {
        const GO_ON: c_int = 0;
        const END_OF_STACK: c_int = 5;
        // SAFETY: the unwinder passes its own context, and `data` is `visit`.
        let ((address, is_exact), visit) =
            unsafe { (frame_address(context), &mut *data.cast::<VisitFrame<'_>>()) };
        // A return address belongs to the line after the call.
        let goes_on = address != 0 && visit(address as u64 - u64::from(!is_exact));
        if goes_on { GO_ON } else { END_OF_STACK }
    }
    // SAFETY: `visit` outlives the call, and `std` links the unwinder.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
}

/// The absolute path of the file that is mapped at `address`, as the kernel knows it. It needs no
/// allocator, and `buffer` must hold a whole line of the kernel's list.
pub fn mapped_path(address: u64, buffer: &mut [u8]) -> Option<&[u8]> {
    let (mut maps, mut len) = (File::open("/proc/self/maps").ok()?, 0);
    let covers = |line: &[u8]| {
        let range = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?;
        let (start, end) = range.split_once('-')?;
        let [start, end] = [start, end].map(|bound| u64::from_str_radix(bound, 16).ok());
        Some((start?..end?).contains(&address))
    };
    loop {
        match buffer[..len].iter().position(|&byte| byte == b'\n') {
            None => len += maps.read(&mut buffer[len..]).ok().filter(|&read| read > 0)?,
            Some(end) if covers(&buffer[..end])? => {
                let path = &buffer[buffer[..end].iter().position(|&byte| byte == b'/')?..end];
                return Some(without_deleted_mark(path));
            }
            Some(end) => {
                buffer.copy_within(end + 1..len, 0);
                len -= end + 1;
            }
        }
    }
}

/// Linux marks the path of a file that has been deleted or replaced.
fn without_deleted_mark(path: &[u8]) -> &[u8] {
    path.strip_suffix(b" (deleted)").unwrap_or(path)
}

/// The path that the program's own file had when it started.
pub fn executable() -> PathBuf {
    // With no interpreter, the program is static, or the file that the kernel ran is the loader.
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointer.
    if unsafe { libc::getauxval(libc::AT_BASE) } == 0 {
        let mut first = None;
        for_each_module(&mut |module| _ = first.get_or_insert(module.range.start));
        let buffer = &mut vec![0; 8 << 10];
        if let Some(path) = first.and_then(|start| mapped_path(start, buffer)) {
            return super::path_from_bytes(path);
        }
    }
    let path = std::env::current_exe().unwrap_or_default();
    super::path_from_bytes(without_deleted_mark(path.as_os_str().as_encoded_bytes()))
}

/// A frame's address, and whether a signal interrupted it there.
///
/// # Safety
/// `context` is the unwinder's.
#[cfg(not(target_arch = "arm"))]
unsafe fn frame_address(context: *mut c_void) -> (usize, bool) {
    unsafe extern "C" {
        fn _Unwind_GetIPInfo(context: *mut c_void, at_instruction: *mut c_int) -> usize;
    }
    let mut at_instruction = 0;
    // SAFETY: passed on from the caller.
    (unsafe { _Unwind_GetIPInfo(context, &mut at_instruction) }, at_instruction != 0)
}

/// A frame's address on 32-bit Arm, whose unwinder gives only registers.
#[cfg(target_arch = "arm")]
unsafe fn frame_address(context: *mut c_void) -> (usize, bool) {
    const CORE: c_int = 0;
    const PC: u32 = 15;
    const AS_U32: c_int = 0;
    unsafe extern "C" {
        fn _Unwind_VRS_Get(
            _: *mut c_void,
            class: c_int,
            number: u32,
            form: c_int,
            value: *mut usize,
        ) -> c_int;
    }
    let mut address = 0;
    // SAFETY: passed on from the caller; it writes one register.
    unsafe { _Unwind_VRS_Get(context, CORE, PC, AS_U32, &mut address) };
    // The lowest bit says that the code is Thumb.
    (address & !1, false)
}

/// Calls `visit` for each module. It holds the loader's lock meanwhile.
#[cfg(target_os = "linux")]
pub fn for_each_module(mut visit: &mut dyn FnMut(LoadedModule<'_>)) {
    type Visit<'a> = &'a mut dyn FnMut(LoadedModule<'_>);
    extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `data` is `visit`.
        let (info, visit) = unsafe { (&*info, &mut *data.cast::<Visit<'_>>()) };
        if info.dlpi_phdr.is_null() || info.dlpi_name.is_null() {
            return 0;
        }
        // SAFETY: neither is null, and the loader keeps both while it is iterating.
        let (segments, path) = unsafe {
            let segments = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (segments, CStr::from_ptr(info.dlpi_name).to_bytes())
        };
        // SAFETY: the call takes no pointer.
        let is_executable =
            info.dlpi_phdr.addr() == unsafe { libc::getauxval(libc::AT_PHDR) } as usize;
        // musl gives the executable a name, which only this process can follow.
        let path = if is_executable { &[] } else { path };
        // SAFETY: the loader keeps the module while it is iterating.
        if let Some(module) = unsafe { describe_module(info.dlpi_addr as _, segments, path) } {
            visit(module);
        }
        0
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
type Segment = libc::Elf64_Phdr;
#[cfg(all(target_os = "linux", target_pointer_width = "32"))]
type Segment = libc::Elf32_Phdr;

/// The module with these program headers.
///
/// # Safety
/// The module's notes that lie in a loaded segment can be read for `'a`.
#[cfg(target_os = "linux")]
pub(in crate::sys) unsafe fn describe_module<'a>(
    bias: u64,
    segments: &[Segment],
    path: &'a [u8],
) -> Option<LoadedModule<'a>> {
    let ranges = |kind: u32| {
        segments.iter().filter(move |segment| segment.p_type == kind).map(move |segment| {
            let start = bias.wrapping_add(segment.p_vaddr as _);
            start..start.wrapping_add(segment.p_memsz as _)
        })
    };
    let loaded = |note: &std::ops::Range<u64>| {
        ranges(libc::PT_LOAD).any(|load| load.start <= note.start && note.end <= load.end)
    };
    let build_id = ranges(libc::PT_NOTE).filter(loaded).find_map(|note| {
        let len = (note.end - note.start) as usize;
        // SAFETY: the note lies inside a loaded segment.
        find_build_id(unsafe { std::slice::from_raw_parts(note.start as *const u8, len) })
    });
    let range = ranges(libc::PT_LOAD).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
    Some(LoadedModule { bias, range, build_id: build_id.unwrap_or_default(), path })
}

#[cfg(target_os = "linux")]
fn find_build_id(notes: &[u8]) -> Option<&[u8]> {
    const BUILD_ID: u32 = 3;
    let mut notes = ringtape_format::wire::Reader(notes);
    loop {
        let (name_len, len, kind) = (notes.u32().ok()?, notes.u32().ok()?, notes.u32().ok()?);
        let name = notes.take((name_len as usize).next_multiple_of(4)).ok()?;
        let contents = notes.take((len as usize).next_multiple_of(4)).ok()?;
        if kind == BUILD_ID && name == b"GNU\0" {
            return contents.get(..len as usize);
        }
    }
}

/// Calls `visit` for each module.
#[cfg(not(target_os = "linux"))]
pub fn for_each_module(visit: &mut dyn FnMut(LoadedModule<'_>)) {
    const HEADER_LEN: usize = 32;
    unsafe extern "C" {
        safe fn _dyld_image_count() -> u32;
        safe fn _dyld_get_image_header(index: u32) -> *const u32;
        safe fn _dyld_get_image_vmaddr_slide(index: u32) -> isize;
        safe fn _dyld_get_image_name(index: u32) -> *const libc::c_char;
    }
    for index in 0.._dyld_image_count() {
        let (header, name) = (_dyld_get_image_header(index), _dyld_get_image_name(index));
        if header.is_null() || name.is_null() {
            continue;
        }
        // SAFETY: a Mach-O header's sixth word is the length of the commands that follow it.
        let (commands, path) = unsafe {
            let start = header.cast::<u8>().add(HEADER_LEN);
            (
                std::slice::from_raw_parts(start, *header.add(5) as usize),
                CStr::from_ptr(name).to_bytes(),
            )
        };
        let bias = _dyld_get_image_vmaddr_slide(index) as u64;
        let mut module = LoadedModule { bias, range: 0..0, build_id: &[], path };
        let _ = read_load_commands(commands, &mut module);
        visit(module);
    }
}

#[cfg(not(target_os = "linux"))]
fn read_load_commands<'a>(
    commands: &'a [u8],
    module: &mut LoadedModule<'a>,
) -> Result<(), ringtape_format::wire::Malformed> {
    use ringtape_format::wire::Reader;
    const SEGMENT_64: u32 = 0x19;
    const UUID: u32 = 0x1b;
    let mut commands = Reader(commands);
    loop {
        let (kind, len) = (commands.u32()?, commands.u32()? as usize);
        let mut body = Reader(commands.take(len.saturating_sub(8))?);
        if kind == UUID {
            module.build_id = body.take(16)?;
        } else if kind == SEGMENT_64 && body.take(16)?.starts_with(b"__TEXT\0") {
            let start = body.u64()?.wrapping_add(module.bias);
            module.range = start..start.wrapping_add(body.u64()?);
        }
    }
}

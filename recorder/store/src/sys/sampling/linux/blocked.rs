//! A blocked thread, as `/proc` shows it. The thread itself does nothing for this.

use super::{Sandbox, calls, cpu_time_of, read_text, with_file};
use crate::sys::{
    BlockedThread, CallStack,
    unwind::{PAGE, walk_blocked},
};
use std::{
    fs::{self, File},
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    os::unix::fs::FileExt,
};

/// Where a thread is blocked. `None` if it is not, or if it ran while it was read.
pub fn read_blocked_thread(tid: u32, sandbox: Sandbox) -> io::Result<Option<BlockedThread>> {
    let path = |name: &str| format!("/proc/self/task/{tid}/{name}");
    let (cpu_time, line) = (cpu_time_of(tid), read_text(&path("syscall"))?);
    // The file says `running`, or has the call's number, any arguments, and two registers.
    let mut words = line.split_ascii_whitespace();
    let Some(Ok(number)) = words.next().map(str::parse::<libc::c_long>) else { return Ok(None) };
    let values = words.map_while(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let [ref arguments @ .., stack_pointer, instruction] = Vec::from_iter(values)[..] else {
        return Ok(None);
    };
    let (call, has_descriptor) =
        if number < 0 { Default::default() } else { calls::describe(number) };
    let descriptor = arguments.first().filter(|_| has_descriptor).map(|&it| it as libc::c_int);
    let file = descriptor.and_then(|descriptor| {
        let target = fs::read_link(path(&format!("fd/{descriptor}"))).ok()?;
        let target = target.to_string_lossy().into_owned();
        let may_ask = target.starts_with("socket:") && sandbox.still_holds_here();
        may_ask.then(|| describe_socket(descriptor)).flatten().or(Some(target))
    });
    let stack = with_file(&path("mem"), |file| {
        let mut memory = CopiedMemory { file, page: None, bytes: [0; _] };
        let read = &mut |address| memory.word(address);
        Ok(CallStack::from_outside(|visit| walk_blocked(stack_pointer, instruction, read, visit)))
    })?;
    let is_unchanged = read_text(&path("syscall"))? == line && cpu_time_of(tid) == cpu_time;
    Ok(is_unchanged.then(|| BlockedThread { call, file: file.unwrap_or_default(), stack }))
}

/// This process's memory, copied by the kernel: a stack may be unmapped at any moment.
struct CopiedMemory<'a> {
    file: &'a File,
    /// The page that `bytes` are of.
    page: Option<u64>,
    bytes: [u8; PAGE as usize],
}

impl CopiedMemory<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        let page = address - address % PAGE;
        if self.page != Some(page) {
            self.page = self.file.read_exact_at(&mut self.bytes, page).ok().map(|()| page);
        }
        self.bytes[(address - self.page?) as usize..].first_chunk().copied().map(u64::from_ne_bytes)
    }
}

type AddressCall =
    unsafe extern "C" fn(libc::c_int, *mut libc::sockaddr, *mut libc::socklen_t) -> libc::c_int;

/// Such as `tcp 10.0.0.1:5432`, with the peer's address; or `tcp on 0.0.0.0:80`, with its own.
fn describe_socket(descriptor: libc::c_int) -> Option<String> {
    let (mut protocol, mut len): (libc::c_int, libc::socklen_t) = (0, 4);
    let (level, option) = (libc::SOL_SOCKET, libc::SO_PROTOCOL);
    // SAFETY: the call writes at most `len` bytes.
    unsafe { libc::getsockopt(descriptor, level, option, (&raw mut protocol).cast(), &mut len) };
    let protocol = match protocol {
        libc::IPPROTO_TCP => "tcp",
        libc::IPPROTO_UDP => "udp",
        _ => "socket",
    };
    let address = |call: AddressCall, word: &str| {
        let (mut bytes, mut len) = ([0u8; 128], 128);
        // SAFETY: the call writes at most `len` bytes, and the kernel needs no alignment.
        if unsafe { call(descriptor, bytes.as_mut_ptr().cast(), &mut len) } != 0 {
            return None;
        }
        let port = u16::from_be_bytes([bytes[2], bytes[3]]);
        let ip = match u16::from_ne_bytes([bytes[0], bytes[1]]).into() {
            libc::AF_INET => Ipv4Addr::from(*bytes[4..].first_chunk()?).into(),
            libc::AF_INET6 => Ipv6Addr::from(*bytes[8..].first_chunk::<16>()?).to_canonical(),
            libc::AF_UNIX => {
                let path =
                    bytes[2..].split(|&byte| byte == 0).next().filter(|it| !it.is_empty())?;
                return Some(format!("unix {word}{}", String::from_utf8_lossy(path)));
            }
            _ => return None,
        };
        Some(format!("{protocol} {word}{}", SocketAddr::new(ip, port)))
    };
    address(libc::getpeername, "").or_else(|| address(libc::getsockname, "on "))
}

//! Finding the frame pointer of a blocked thread, which `/proc` does not tell.
//!
//! The standard library is built with frame pointers, so its unwind tables start from that register,
//! and the C library's wrappers of system calls do not save it. But a frame pointer addresses the
//! frame's return address, which lies as far above the stack pointer as the prologue has moved the
//! stack pointer.

use super::{ReadWord, image::Image, memory};

/// How many bytes of a function are searched for its prologue.
const PROLOGUE: u64 = 96;
/// How far above its expected place a return address may lie, after `alloca` or realignment.
const SEARCHED: u64 = 16 << 10;

/// The frame pointer of the function that begins at `function` and is now at `address`. Its tables
/// say that it has saved registers in `saved` bytes below the frame pointer.
pub fn recover(
    function: u64,
    address: u64,
    stack_pointer: u64,
    saved: u64,
    read: ReadWord<'_>,
) -> Option<u64> {
    // SAFETY: the range is the code of one function.
    let prologue = unsafe { memory::bytes(function..address.min(function + PROLOGUE)) };
    let expected = arch::frame_len(prologue.unwrap_or_default(), saved);
    let lowest = stack_pointer.checked_add(expected.unwrap_or(0))?;
    for distance in (0..SEARCHED).step_by(8) {
        let returns_to = super::arch::plain_address(read(lowest.checked_add(distance + 8)?)?);
        // Elsewhere, what an earlier call has left on the stack could pass for the return address.
        let is_expected = expected.is_some() && distance == 0;
        // Most words are small numbers, which are not worth a search of the modules.
        if returns_to >= memory::PAGE * 16
            && let Some(callee) = callee_before(returns_to)
            && (is_expected || callee == Some(function))
        {
            return Some(lowest + distance);
        }
    }
    None
}

/// If a call ends at `address`: the function that it calls, where the instruction tells that.
fn callee_before(address: u64) -> Option<Option<u64>> {
    Image::around(address - 1).filter(|image| image.has_code_at(address - 8))?;
    // SAFETY: both ends lie in a module's code.
    let code = unsafe { memory::bytes(address - 8..address) }?;
    arch::callee(code.try_into().ok()?, address)
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use super::memory;

    /// How far the prologue moves the stack pointer after `mov rbp, rsp`.
    pub fn frame_len(code: &[u8], saved: u64) -> Option<u64> {
        const SET_FRAME_POINTER: [u8; 3] = [0x48, 0x89, 0xe5];
        let mut rest = &code[code.windows(3).position(|it| it == SET_FRAME_POINTER)? + 3..];
        let (mut pushed, mut reserved) = (0, 0);
        let number = |bytes: [u8; 4]| u64::from(u32::from_le_bytes(bytes));
        loop {
            let (len, push, reserve) = match *rest {
                [0x50..=0x57, ..] => (1, 8, 0),
                [0x41, 0x50..=0x57, ..] => (2, 8, 0),
                // `sub rsp, n`, which may be one of several with a probe of the stack between them.
                [0x48, 0x83, 0xec, n @ ..0x80, ..] => (4, 0, n.into()),
                [0x48, 0x81, 0xec, a, b, c, d, ..] => (7, 0, number([a, b, c, d])),
                [0x48, 0xc7, 0x04, 0x24, 0, 0, 0, 0, ..] => (8, 0, 0),
                [0x48, 0x83, 0x0c, 0x24, 0, ..] => (5, 0, 0),
                // The probes of a large frame are a loop, up to an address in `r11`.
                [0x49, 0x81, 0xeb, a, b, c, d, ..] => (27, 0, number([a, b, c, d])),
                // GCC puts moves between registers among the pushes.
                [0x48 | 0x49 | 0x4c | 0x4d, 0x89, 0xc0..=0xff, ..]
                | [0x41 | 0x44 | 0x45, 0x89, 0xc0..=0xff, ..] => (3, 0, 0),
                [0x89 | 0x31, 0xc0..=0xff, ..] => (2, 0, 0),
                _ => return Some(saved.max(pushed) + reserved),
            };
            (rest, pushed, reserved) = (rest.get(len..)?, pushed + push, reserved + reserve);
        }
    }

    /// As [`callee_before`], for `code` that ends at `end`.
    pub fn callee(code: [u8; 8], end: u64) -> Option<Option<u64>> {
        let target = end.wrapping_add_signed(i32::from_le_bytes(*code.last_chunk()?).into());
        // `ff /2`, with any way to address its operand.
        let is_indirect = |len: usize| code[8 - len] == 0xff && code[9 - len] >> 3 & 7 == 2;
        match code {
            [.., 0xff, 0x15, _, _, _, _] => Some(memory::word(target)),
            [.., 0xe8, _, _, _, _] => Some(Some(target)),
            _ => [2, 3, 4, 6, 7].into_iter().any(is_indirect).then_some(None),
        }
    }

    #[test]
    fn prologues_give_the_length_of_their_frames() {
        let start = [0x55, 0x48, 0x89, 0xe5, 0x41, 0x57, 0x53];
        let len = |rest: &[u8], saved| frame_len(&[&start, rest].concat(), saved);
        assert_eq!(len(&[0x50, 0xe8], 16), Some(24));
        assert_eq!(len(&[0x49, 0x89, 0xfc, 0x48, 0x83, 0xec, 0x28], 16), Some(56));
        let probed = [0x48, 0x81, 0xec, 0, 0x10, 0, 0, 0x48, 0xc7, 0x04, 0x24, 0, 0, 0, 0];
        assert_eq!(len(&[&probed[..], &[0x48, 0x83, 0xec, 0x10]].concat(), 16), Some(4128));
        assert_eq!(frame_len(&[0x53, 0xc3], 8), None);
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    /// Prologues are not decoded, so only a direct call of the function counts.
    pub fn frame_len(_: &[u8], _: u64) -> Option<u64> {
        None
    }

    /// As [`callee_before`], for `code` that ends at `end`.
    pub fn callee(code: [u8; 8], end: u64) -> Option<Option<u64>> {
        const BRANCH_WITH_LINK: u32 = 0b100101;
        let instruction = u32::from_le_bytes(*code.last_chunk()?);
        let distance = i64::from((instruction << 6) as i32 >> 4);
        (instruction >> 26 == BRANCH_WITH_LINK).then(|| (end - 4).checked_add_signed(distance))
    }
}

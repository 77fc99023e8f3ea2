//! Walking a stack by the modules' unwind tables: one that a signal interrupted, or another thread's.
//!
//! It is done in the process: stack bytes for a reader to unwind would hold secrets, and need the binaries.
//!
//! The system's unwinder will not do in a process that is dying. libgcc's takes the loader's lock
//! before glibc 2.35, takes a mutex and allocates once anything has registered frames, and follows
//! whatever a smashed stack holds. This unwinder takes no lock, and has the kernel check each address.

mod frame_pointer;
mod image;
mod memory;

use super::{FatalSignal, LoadedModule, VisitFrame};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, EndianSlice, Evaluation,
    EvaluationResult, EvaluationStorage, Location, NativeEndian, Piece, Register, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection, UnwindTableRow, Value,
};
use image::Image;
use memory::StackReader;
pub(super) use memory::{PAGE, is_readable};

type Bytes = EndianSlice<'static, NativeEndian>;
/// Reads the word at an address of the stack that is walked.
type ReadWord<'a> = &'a mut dyn FnMut(u64) -> Option<u64>;

/// How many addresses' rules are remembered. An overflowed stack has a few, a million times over.
const REMEMBERED: usize = 24;

/// Room for gimli's state, in place of the heap.
struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 48];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

impl EvaluationStorage<Bytes> for OnStack {
    type Stack = [Value; 16];
    type ExpressionStack = [(Bytes, Bytes); 0];
    type Result = [Piece<Bytes>; 1];
}

/// The registers of one call.
#[derive(Clone, Copy)]
struct CallFrame {
    /// The registers, by their numbers in DWARF.
    registers: [Option<u64>; 32],
    instruction: u64,
    /// Whether a signal stopped the call at `instruction`. Otherwise that is where its callee returns
    /// to.
    is_interrupted: bool,
}

enum Caller {
    Found,
    /// The thread began here.
    None,
}

/// How to find the caller of a frame at one address.
struct UnwindRules {
    address: u64,
    /// Where the frame's function begins.
    function: u64,
    row: UnwindTableRow<usize, OnStack>,
    /// Where the row's expressions lie.
    table: EhFrame<Bytes>,
    encoding: Encoding,
    return_register: Register,
    is_signal_trampoline: bool,
}

/// The module that has code at `address`. Safe in a signal handler.
pub fn module_around(address: u64) -> Option<LoadedModule<'static>> {
    Image::around(address)?.describe()
}

/// Calls `visit` for each call that `signal` interrupted, innermost first, and returns whether it
/// came to the outermost. It needs a [spare stack](super::on_spare_stack).
pub fn walk_stack(signal: &FatalSignal, visit: VisitFrame<'_>) -> bool {
    // SAFETY: the handler that has lent `signal` is still running.
    let context = unsafe { signal.context.cast::<libc::ucontext_t>().as_ref() };
    let Some(context) = context else { return false };
    let frame = CallFrame { instruction: signal.instruction, ..CallFrame::interrupted(context) };
    let could_not_fetch = signal.number == libc::SIGSEGV && signal.address == signal.instruction;
    let mut stack = StackReader::default();
    walk(frame, could_not_fetch, &mut |address| stack.word(address), visit)
}

/// As [`walk_stack`], for a signal after which the thread goes on.
pub(super) fn walk_interrupted(context: &libc::ucontext_t, visit: VisitFrame<'_>) -> bool {
    let mut stack = StackReader::default();
    walk(CallFrame::interrupted(context), false, &mut |address| stack.word(address), visit)
}

/// As [`walk_stack`], for a blocked thread, of whose registers only two are known.
pub(super) fn walk_blocked(
    stack_pointer: u64,
    instruction: u64,
    read: ReadWord<'_>,
    visit: VisitFrame<'_>,
) -> bool {
    let mut registers = [None; _];
    registers[arch::STACK_POINTER] = Some(stack_pointer);
    walk(CallFrame { registers, instruction, is_interrupted: true }, false, read, visit)
}

/// As [`walk_stack`], for a copy of a stack, which `read` gives by the offset from the stack pointer.
/// `registers` are in the order of DWARF.
pub(super) fn walk_sampled(
    registers: &[u64],
    instruction: u64,
    read: ReadWord<'_>,
    visit: VisitFrame<'_>,
) -> bool {
    let top = registers[arch::STACK_POINTER];
    let registers = std::array::from_fn(|number| registers.get(number).copied());
    let read = &mut |address: u64| read(address.wrapping_sub(top));
    walk(CallFrame { registers, instruction, is_interrupted: true }, false, read, visit)
}

/// `could_not_fetch` says that the first frame's instruction lies in no code.
fn walk(
    mut frame: CallFrame,
    could_not_fetch: bool,
    read: ReadWord<'_>,
    visit: VisitFrame<'_>,
) -> bool {
    let (mut scratch, mut image) = (UnwindContext::new_in(), None::<Image>);
    let (mut known, mut misses) = ([const { None::<UnwindRules> }; REMEMBERED], 0);
    let mut is_first = true;
    loop {
        let address = frame.address();
        let is_for_it =
            |rules: &Option<UnwindRules>| rules.as_ref().is_some_and(|it| it.address == address);
        let mut slot = known.iter().position(is_for_it);
        if slot.is_none() {
            image = image.filter(|it| it.has_code_at(address)).or_else(|| Image::around(address));
            if let Some(image) = image {
                misses += 1;
                known[*slot.insert(misses % REMEMBERED)] =
                    UnwindRules::find(image, address, &mut scratch);
            }
        }
        // In place of a return address, a smashed stack has the program's data, which is not kept.
        if slot.is_none() && !is_first || !visit(address) {
            return false;
        }
        let caller = match slot {
            Some(slot) => known[slot].as_ref().and_then(|rules| frame.unwind(rules, read)),
            // A call through a bad pointer: no instruction of the callee has run.
            None if is_first && could_not_fetch => {
                arch::undo_call(&mut frame).map(|()| Caller::Found)
            }
            None => None,
        };
        match caller {
            Some(Caller::Found) => is_first = false,
            caller => return caller.is_some(),
        }
    }
}

impl UnwindRules {
    fn find(
        image: Image,
        address: u64,
        scratch: &mut UnwindContext<usize, OnStack>,
    ) -> Option<Self> {
        let index_at = image.unwind_index()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index_at);
        let index =
            EhFrameHdr::new(image.table_at(index_at)?, NativeEndian).parse(&bases, 8).ok()?;
        let table_at = index.eh_frame_ptr().direct().ok()?;
        let bases = bases.set_eh_frame(table_at);
        let mut table = EhFrame::new(image.table_at(table_at)?, NativeEndian);
        table.set_vendor(arch::VENDOR);

        let entry = index
            .table()?
            .fde_for_address(&table, &bases, address, EhFrame::cie_from_offset)
            .ok()?;
        Some(Self {
            address,
            function: entry.initial_address(),
            row: entry.unwind_info_for_address(&table, &bases, scratch, address).ok()?.clone(),
            table,
            encoding: entry.cie().encoding(),
            return_register: entry.cie().return_address_register(),
            is_signal_trampoline: entry.is_signal_trampoline(),
        })
    }
}

impl CallFrame {
    fn interrupted(context: &libc::ucontext_t) -> Self {
        let (registers, instruction) = arch::registers(&context.uc_mcontext);
        Self { registers, instruction, is_interrupted: true }
    }

    /// A return address belongs to the line after the call.
    fn address(&self) -> u64 {
        self.instruction.wrapping_sub(u64::from(!self.is_interrupted))
    }

    fn get(&self, register: Register) -> Option<u64> {
        *self.registers.get(usize::from(register.0))?
    }

    /// Becomes the frame of its caller.
    fn unwind(&mut self, rules: &UnwindRules, read: ReadWord<'_>) -> Option<Caller> {
        let &UnwindRules { ref row, ref table, encoding, return_register, .. } = rules;
        if row.register(return_register) == Some(RegisterRule::Undefined) {
            return Some(Caller::None);
        }

        self.provide_frame_pointer(rules, read);
        let callee = *self;
        let evaluate = |expression: &UnwindExpression<usize>, start, read: ReadWord<'_>| {
            callee.evaluate(expression.get(table).ok()?.0, encoding, start, read)
        };
        let base = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                callee.get(*register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => evaluate(expression, None, read)?,
        };
        self.registers[arch::STACK_POINTER] = Some(base);
        for (register, rule) in row.registers() {
            let Some(value) = self.registers.get_mut(usize::from(register.0)) else { continue };
            *value = match rule {
                RegisterRule::SameValue => callee.get(*register),
                RegisterRule::Offset(offset) => read(base.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(base.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => callee.get(*other),
                RegisterRule::Expression(it) => evaluate(it, Some(base), read).and_then(&mut *read),
                RegisterRule::ValExpression(it) => evaluate(it, Some(base), read),
                _ => None,
            };
        }
        self.instruction = arch::plain_address(self.get(return_register)?);
        self.is_interrupted = rules.is_signal_trampoline;
        let place = |frame: &Self| (frame.instruction, frame.registers[arch::STACK_POINTER]);
        (place(self) != place(&callee)).then_some(Caller::Found)
    }

    /// Finds the frame pointer, if the rules start from it and it is not known.
    fn provide_frame_pointer(&mut self, rules: &UnwindRules, read: ReadWord<'_>) -> Option<()> {
        let &CfaRule::RegisterAndOffset { register, offset } = rules.row.cfa() else { return None };
        if usize::from(register.0) != arch::FRAME_POINTER || self.get(register).is_some() {
            return None;
        }
        let depths = rules.row.registers().filter_map(|(_, rule)| match rule {
            RegisterRule::Offset(at) => u64::try_from(-at.checked_add(offset)?).ok(),
            _ => None,
        });
        let (top, saved) = (self.registers[arch::STACK_POINTER]?, depths.max().unwrap_or(0));
        let found = frame_pointer::recover(rules.function, rules.address, top, saved, read);
        self.registers[arch::FRAME_POINTER] = found;
        Some(())
    }

    /// The value of a DWARF expression, as signal trampolines and realigned stacks have.
    fn evaluate(
        &self,
        code: Bytes,
        encoding: Encoding,
        start: Option<u64>,
        read: ReadWord<'_>,
    ) -> Option<u64> {
        let mut evaluation = Evaluation::<_, OnStack>::new_in(code, encoding);
        evaluation.set_max_iterations(256);
        if let Some(start) = start {
            evaluation.set_initial_value(start);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(read(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.get(register)?))
                }
                _ => return None,
            };
        }
        match evaluation.as_result() {
            [Piece { location: Location::Address { address }, .. }] => Some(*address),
            _ => None,
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use super::{CallFrame, memory};
    use libc::*;

    pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
    pub const STACK_POINTER: usize = 7;
    pub const FRAME_POINTER: usize = 6;

    pub fn registers(context: &mcontext_t) -> ([Option<u64>; 32], u64) {
        let order = [
            REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
            REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
        ];
        let value = |&at: &c_int| context.gregs[at as usize] as u64;
        (std::array::from_fn(|number| order.get(number).map(value)), value(&REG_RIP))
    }

    pub fn undo_call(frame: &mut CallFrame) -> Option<()> {
        let top = frame.registers[STACK_POINTER]?;
        (frame.instruction, frame.is_interrupted) = (memory::word(top)?, false);
        frame.registers[STACK_POINTER] = Some(top + 8);
        Some(())
    }

    pub fn plain_address(address: u64) -> u64 {
        address
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use super::CallFrame;

    pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
    pub const STACK_POINTER: usize = 31;
    pub const FRAME_POINTER: usize = 29;
    const LINK: usize = 30;

    pub fn registers(context: &libc::mcontext_t) -> ([Option<u64>; 32], u64) {
        let value = |number: usize| Some(*context.regs.get(number).unwrap_or(&context.sp));
        (std::array::from_fn(value), context.pc)
    }

    pub fn undo_call(frame: &mut CallFrame) -> Option<()> {
        (frame.instruction, frame.is_interrupted) = (frame.registers[LINK]?, false);
        Some(())
    }

    /// Without the signature of pointer authentication.
    pub fn plain_address(mut address: u64) -> u64 {
        // SAFETY: this is `xpaclri`, which changes only that register, and on older processors nothing.
        unsafe { std::arch::asm!("hint #7", inout("lr") address, options(nomem, nostack)) };
        address
    }
}

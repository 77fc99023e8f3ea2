//! A toy optimiser with one wrong rewrite. It exits with status 1 if the optimised program computes
//! something else, so `ringtape bisect rewrite -- optimizer` finds the culprit.

use ringtape::{Record, context, debug, debug_counter, row};
use std::process::ExitCode;

#[derive(Clone, Copy, Record)]
enum Step {
    Add(i64),
    Multiply(i64),
    Divide(i64),
    ShiftLeft(u32),
    ShiftRight(u32),
    Nothing,
}

fn evaluate(program: &[Step]) -> i64 {
    program.iter().fold(1, |value, step| match *step {
        Step::Add(number) => value + number,
        Step::Multiply(number) => value * number,
        Step::Divide(number) => value / number,
        Step::ShiftLeft(bits) => value << bits,
        Step::ShiftRight(bits) => value >> bits,
        Step::Nothing => value,
    })
}

fn cheaper(step: Step) -> Option<Step> {
    match step {
        Step::Add(0) | Step::Multiply(1) | Step::Divide(1) => Some(Step::Nothing),
        Step::Multiply(number @ 2..) if number.count_ones() == 1 => {
            Some(Step::ShiftLeft(number.ilog2()))
        }
        // The bug: a shift rounds a negative value down, and a division rounds it toward zero.
        Step::Divide(number @ 2..) if number.count_ones() == 1 => {
            Some(Step::ShiftRight(number.ilog2()))
        }
        _ => None,
    }
}

fn optimize(program: &mut [Step]) {
    let _context = context!("strength reduction of {} steps", program.len());
    for (index, step) in program.iter_mut().enumerate() {
        if let Some(new) = cheaper(*step)
            && debug_counter::should_execute("rewrite")
        {
            row!("rewrites", index, old = *step, new);
            *step = new;
        }
    }
}

fn main() -> Result<ExitCode, ringtape::Error> {
    use Step::*;
    ringtape::init()?;
    let harmless = [Add(3), Multiply(8), Add(0), Divide(4), Multiply(1), Divide(2)].repeat(7);
    let mut program = [&harmless[..], &[Add(-99), Divide(2)], &harmless].concat();
    let expected = evaluate(&program);
    optimize(&mut program);
    let actual = evaluate(&program);
    debug!("expected {expected}, got {actual}");
    Ok(if actual == expected { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

//! Keys, and the moves that they stand for on any screen.

use ratatui_crossterm::crossterm::event::KeyCode;

/// How many columns ← and → shift the text by.
const SHIFT: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Char(char),
    Enter,
    Esc,
    Tab,
    BackTab,
    Backspace,
    /// Ctrl-U
    Erase,
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
}

/// A move of the cursor.
pub enum Move {
    Lines(isize),
    First,
    Last,
}

impl Key {
    pub fn of(code: KeyCode, is_control: bool) -> Option<Self> {
        Some(match (code, is_control) {
            (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => Self::Enter,
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => Self::Backspace,
            (KeyCode::PageUp, _) | (KeyCode::Char('b'), true) => Self::PageUp,
            (KeyCode::PageDown, _) | (KeyCode::Char('f'), true) => Self::PageDown,
            (KeyCode::Char('u'), true) => Self::Erase,
            (KeyCode::Char(letter), false) => Self::Char(letter),
            (KeyCode::Esc, _) => Self::Esc,
            (KeyCode::Tab, _) => Self::Tab,
            (KeyCode::BackTab, _) => Self::BackTab,
            (KeyCode::Up, _) => Self::Up,
            (KeyCode::Down, _) => Self::Down,
            (KeyCode::Left, _) => Self::Left,
            (KeyCode::Right, _) => Self::Right,
            (KeyCode::Home, _) => Self::Home,
            (KeyCode::End, _) => Self::End,
            _ => return None,
        })
    }

    /// The key's move on a screen that shows `height` lines.
    pub fn as_move(self, height: usize) -> Option<Move> {
        let page = height.saturating_sub(1).max(1) as isize;
        Some(match self {
            Self::Up | Self::Char('k') => Move::Lines(-1),
            Self::Down | Self::Char('j') => Move::Lines(1),
            Self::PageUp | Self::Char('b') => Move::Lines(-page),
            Self::PageDown | Self::Char(' ') => Move::Lines(page),
            Self::Home | Self::Char('g') => Move::First,
            Self::End | Self::Char('G') => Move::Last,
            _ => return None,
        })
    }

    /// How many columns of long lines are hidden on the left after this key, if `shift` columns were
    /// hidden before.
    pub fn shifted(self, shift: usize) -> usize {
        match self {
            Self::Left => shift.saturating_sub(SHIFT),
            Self::Right => shift + SHIFT,
            _ => shift,
        }
    }
}

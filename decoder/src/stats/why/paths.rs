//! Numbers for the ways from a span down to its children, such as `route > risk`.

use foldhash::HashMap;

/// With more, a new path counts as a part of the one above it.
const MAX_PATHS: usize = 1000;

/// A path's number is greater than that of the one above it.
pub type Path = usize;

/// The span itself.
pub const ROOT: Path = 0;

pub struct Paths<'t> {
    /// Each one's last name, and the path above it.
    steps: Vec<(&'t str, Path)>,
    /// By the address of the name, which is quicker than its text. Each site has its own.
    known: HashMap<(Path, *const str), Path>,
}

impl<'t> Paths<'t> {
    pub fn new() -> Self {
        Self { steps: vec![("", ROOT)], known: HashMap::default() }
    }

    pub fn count(&self) -> usize {
        self.steps.len()
    }

    /// That of a span called `name` inside `above`. A recursion leads back to its outermost call.
    pub fn below(&mut self, above: Path, name: &'t str) -> Path {
        if let Some(&path) = self.known.get(&(above, &raw const *name)) {
            return path;
        }
        let outer = self.upwards(above).find(|&it| self.name(it) == name);
        let twin = || (1..self.count()).find(|&it| self.steps[it] == (name, above));
        let path = match outer.or_else(twin) {
            Some(path) => path,
            None if self.count() == MAX_PATHS => above,
            None => {
                self.steps.push((name, above));
                self.count() - 1
            }
        };
        if self.known.len() < 100 * MAX_PATHS {
            self.known.insert((above, name), path);
        }
        path
    }

    pub fn name(&self, path: Path) -> &'t str {
        self.steps[path].0
    }

    pub fn above(&self, path: Path) -> Path {
        self.steps[path].1
    }

    /// Outermost first, without the span itself.
    pub fn names(&self, path: Path) -> Vec<&'t str> {
        let mut names = Vec::from_iter(self.upwards(path).map(|it| self.name(it)));
        names.reverse();
        names
    }

    fn upwards(&self, path: Path) -> impl Iterator<Item = Path> {
        std::iter::successors(Some(path), |&it| Some(self.above(it))).take_while(|&it| it != ROOT)
    }
}

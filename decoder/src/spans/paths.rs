//! Spans as a tree of names: a number for each way down from a span, such as `route > risk`.

use foldhash::HashMap;

/// The number of a path, which is greater than that of the path above it.
pub(crate) type Path = usize;

/// The empty path.
pub(crate) const ROOT: Path = 0;

pub(crate) struct Paths<'t> {
    /// For each path: the path above it, and its last name.
    steps: Vec<(Path, &'t str)>,
    known: HashMap<(Path, &'t str), Path>,
    /// The last names of the paths that end in no span.
    labels: HashMap<Path, String>,
}

impl<'t> Paths<'t> {
    pub fn new() -> Self {
        Self { steps: vec![(ROOT, "")], known: HashMap::default(), labels: HashMap::default() }
    }

    pub fn count(&self) -> usize {
        self.steps.len()
    }

    /// The path of a span called `name` directly inside `above`.
    pub fn below(&mut self, above: Path, name: &'t str) -> Path {
        *self.known.entry((above, name)).or_insert_with(|| {
            self.steps.push((above, name));
            self.steps.len() - 1
        })
    }

    /// As [`Self::below`], but a recursion leads back to its outermost call, and once there are `most`
    /// paths, a new path counts as a part of the path above it.
    pub fn below_bounded(&mut self, above: Path, name: &'t str, most: usize) -> Path {
        let outer = || self.upwards(above).find(|&it| self.name(it) == name);
        match self.known.get(&(above, name)).copied().or_else(outer) {
            Some(path) => path,
            None if self.count() >= most => above,
            None => self.below(above, name),
        }
    }

    /// A new path inside `above` that ends in no span. It is to be [named](Self::rename).
    pub fn add(&mut self, above: Path) -> Path {
        self.steps.push((above, ""));
        self.steps.len() - 1
    }

    pub fn rename(&mut self, path: Path, label: String) {
        self.labels.insert(path, label);
    }

    pub fn name(&self, path: Path) -> &'t str {
        self.steps[path].1
    }

    pub fn above(&self, path: Path) -> Path {
        self.steps[path].0
    }

    /// The names along a path, outermost first.
    pub fn names(&self, path: Path) -> Vec<String> {
        let name = |it| self.labels.get(&it).map_or(self.name(it), |label| label).to_owned();
        let mut names = Vec::from_iter(self.upwards(path).map(name));
        names.reverse();
        names
    }

    /// A path and those above it, without [`ROOT`].
    pub fn upwards(&self, path: Path) -> impl Iterator<Item = Path> {
        std::iter::successors(Some(path), |&it| Some(self.above(it))).take_while(|&it| it != ROOT)
    }
}

//! `#[derive(Record)]`. It writes `Debug` too, from the same fields, so that the two cannot differ.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{
    Attribute, Data, DeriveInput, Error, Fields, Generics, Ident, Member, Path, Result, Type,
    TypePath, WherePredicate,
    ext::IdentExt,
    parse_quote,
    spanned::Spanned,
    visit::{self, Visit},
};

/// A field that is not skipped.
struct Field<'a> {
    member: Member,
    variable: Ident,
    field_type: &'a Type,
    /// Whether the field is formatted at the call.
    is_debug: bool,
}

/// A struct, or one variant of an enum.
struct StructOrVariant<'a> {
    name: String,
    path: TokenStream,
    fields: Vec<Field<'a>>,
}

pub fn expand(input: DeriveInput) -> Result<TokenStream> {
    let mut root: Path = parse_quote!(::ringtape);
    for_each_option(&input.attrs, |option| match option.path.is_ident("crate") {
        true => option.value()?.parse().map(|path| root = path),
        false => Err(option.error("on a type, the only option is `crate = path`")),
    })?;
    let (name, out) = (&input.ident, Ident::new("__ringtape_out", Span::mixed_site()));
    let shapes = match &input.data {
        Data::Struct(data) => vec![StructOrVariant::new(name, quote!(Self), &data.fields)?],
        Data::Enum(data) => Result::from_iter(data.variants.iter().map(|variant| {
            for_each_option(&variant.attrs, |option| Err(option.error("options go on fields")))?;
            let name = &variant.ident;
            StructOrVariant::new(name, quote!(Self::#name), &variant.fields)
        }))?,
        Data::Union(_) => return Err(Error::new(name.span(), "a union cannot be recorded")),
    };
    let is_struct = matches!(input.data, Data::Struct(_));

    let described = shapes.iter().map(|shape| shape.describe(&root));
    let describe = match is_struct {
        true => quote!(structure(<Self as #root::Record>::describe, #(#described)*)),
        false => quote!(enumeration(<Self as #root::Record>::describe, &[#((#described)),*])),
    };
    let count = shapes.len();
    let arms = shapes.iter().enumerate().map(|(index, shape)| {
        let (pattern, fields) = shape.encode(&root, &out, is_packed(&input.attrs));
        match is_struct {
            true => quote!(#pattern => #out.nested(#fields)),
            false => quote!(#pattern => #out.variant(#index, #count, #fields)),
        }
    });
    let debug = derive_debug(&input, &shapes);
    let bound =
        |field: &Field<'_>| if field.is_debug { debug_trait() } else { quote!(#root::Record) };
    let generics = with_bounds(&input.generics, &shapes, bound);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let fields = || shapes.iter().flat_map(|shape| &shape.fields);
    let refusals = fields().map(|Field { field_type, is_debug, .. }| match is_debug {
        true => quote!(#root::__private::strict::refuse::<__Never, Self>()),
        false => quote!(<#field_type as #root::Record>::refuse_text::<__Never>()),
    });
    let formats = fields().any(|field| field.is_debug).then(
        || quote!(impl #parameters #root::__private::FormatsAtCall for #name #arguments #bounds {}),
    );
    Ok(quote! {
        #debug

        #formats

        #[automatically_derived]
        impl #parameters #root::__private::strict::Derived for #name #arguments #bounds {}

        #[automatically_derived]
        impl #parameters #root::Record for #name #arguments #bounds {
            #root::__carry!(derived);

            fn refuse_text<__Never>() {
                #(#refusals;)*
            }

            fn describe(#out: &mut #root::__private::Schema<'_>) {
                #out.#describe;
            }

            #[inline]
            fn encode(&self, #out: &mut #root::__private::Encoder<'_>) -> #root::__private::Fits {
                match *self { #(#arms,)* }
            }
        }
    })
}

fn debug_trait() -> TokenStream {
    quote!(::core::fmt::Debug)
}

fn derive_debug(input: &DeriveInput, shapes: &[StructOrVariant<'_>]) -> TokenStream {
    let (name, debug, out) =
        (&input.ident, debug_trait(), Ident::new("__ringtape_out", Span::mixed_site()));
    let generics = with_bounds(&input.generics, shapes, |_| debug_trait());
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let arms = shapes.iter().map(|shape| shape.debug(&out, is_packed(&input.attrs)));
    quote! {
        #[automatically_derived]
        impl #parameters #debug for #name #arguments #bounds {
            fn fmt(&self, #out: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                match *self { #(#arms,)* }
            }
        }
    }
}

fn for_each_option(
    attributes: &[Attribute],
    mut visit: impl FnMut(syn::meta::ParseNestedMeta<'_>) -> Result<()>,
) -> Result<()> {
    let mut ours = attributes.iter().filter(|attribute| attribute.path().is_ident("record"));
    ours.try_for_each(|attribute| attribute.parse_nested_meta(&mut visit))
}

/// A packed struct's fields must be copied: a reference to one may be unaligned.
fn is_packed(attributes: &[Attribute]) -> bool {
    let reprs = attributes.iter().filter(|attribute| attribute.path().is_ident("repr"));
    let mut lists = reprs.filter_map(|repr| repr.meta.require_list().ok());
    lists.any(|list| list.tokens.clone().into_iter().any(|token| token.to_string() == "packed"))
}

impl<'a> StructOrVariant<'a> {
    fn new(name: &Ident, path: TokenStream, all: &'a Fields) -> Result<Self> {
        let mut fields = Vec::new();
        for (index, (field, member)) in all.iter().zip(all.members()).enumerate() {
            let (mut is_skipped, mut is_debug) = (false, false);
            for_each_option(&field.attrs, |option| {
                match option.path.get_ident().map(Ident::to_string).as_deref() {
                    Some("skip") => is_skipped = true,
                    Some("debug") => is_debug = true,
                    _ => return Err(option.error("on a field, the options are `skip` and `debug`")),
                }
                Ok(())
            })?;
            let variable = format_ident!("__ringtape_field_{index}", span = Span::mixed_site());
            fields.extend((!is_skipped).then_some(Field {
                member,
                variable,
                field_type: &field.ty,
                is_debug,
            }));
        }
        Ok(Self { name: name.unraw().to_string(), path, fields })
    }

    /// The shape's name, then its fields' names and types.
    fn describe(&self, root: &Path) -> TokenStream {
        let fields = self.fields.iter().map(|Field { member, field_type, is_debug, .. }| {
            let name = match member {
                Member::Named(name) => name.unraw().to_string(),
                Member::Unnamed(_) => String::new(),
            };
            match is_debug {
                true => quote!((#name, #root::__private::describe_text)),
                false => quote_spanned!(field_type.span()=> (#name, <#field_type as #root::Record>::describe)),
            }
        });
        let name = &self.name;
        quote!(#name, &[#(#fields),*])
    }

    /// A pattern that binds the shape's fields, and what makes each variable a reference.
    fn pattern(&self, is_packed: bool) -> (TokenStream, Option<TokenStream>) {
        let (binding, borrow) =
            if is_packed { (None, Some(quote!(&))) } else { (Some(quote!(ref)), None) };
        let bound = self
            .fields
            .iter()
            .map(|Field { member, variable, .. }| quote!(#member: #binding #variable));
        let path = &self.path;
        (quote!(#path { #(#bound,)* .. }), borrow)
    }

    /// The arm that prints the shape as a reader prints its record.
    fn debug(&self, out: &Ident, is_packed: bool) -> TokenStream {
        let ((pattern, borrow), name) = (self.pattern(is_packed), &self.name);
        let is_named = self.fields.iter().any(|field| matches!(field.member, Member::Named(_)));
        let start = if is_named { quote!(debug_struct) } else { quote!(debug_tuple) };
        // The second `&` lets a last field be unsized.
        let fields = self.fields.iter().map(|Field { member, variable, .. }| match member {
            Member::Named(key) => {
                let key = key.unraw().to_string();
                quote!(.field(#key, & #borrow #variable))
            }
            Member::Unnamed(_) => quote!(.field(& #borrow #variable)),
        });
        quote!(#pattern => #out.#start(#name) #(#fields)* .finish())
    }

    /// A pattern, and a closure that writes the fields that it binds.
    fn encode(&self, root: &Path, out: &Ident, is_packed: bool) -> (TokenStream, TokenStream) {
        let (pattern, borrow) = self.pattern(is_packed);
        let writes =
            self.fields.iter().map(|Field { variable, field_type, is_debug, .. }| match is_debug {
                true => {
                    quote!(#root::Record::encode(&#root::field::debug(#borrow #variable), #out))
                }
                false => quote!(<#field_type as #root::Record>::encode(#borrow #variable, #out)),
            });
        let parameter = if self.fields.is_empty() { quote!(_) } else { quote!(#out) };
        let body = quote!(|#parameter| { #(#writes?;)* ::core::result::Result::Ok(()) });
        (pattern, body)
    }
}

/// Bounds the parameters, and their associated types, that recorded fields are made of. Bounding
/// the fields' own types would send the compiler round in circles on a recursive type.
fn with_bounds(
    generics: &Generics,
    shapes: &[StructOrVariant<'_>],
    bound: impl Fn(&Field<'_>) -> TokenStream,
) -> Generics {
    struct Finder<'a> {
        generics: &'a Generics,
        found: Vec<&'a TypePath>,
    }

    impl<'a> Visit<'a> for Finder<'a> {
        fn visit_type_path(&mut self, path: &'a TypePath) {
            let mut names = path.path.segments.iter().map(|segment| &segment.ident);
            let is_parameter = |name: &Ident| self.generics.type_params().any(|p| p.ident == *name);
            if path.qself.is_some() || names.clone().next().is_some_and(is_parameter) {
                self.found.push(path);
            } else if names.next_back().is_none_or(|name| name != "PhantomData") {
                visit::visit_type_path(self, path);
            }
        }
    }

    let mut bounded = generics.clone();
    for field in shapes.iter().flat_map(|shape| &shape.fields) {
        let mut finder = Finder { generics, found: Vec::new() };
        finder.visit_type(field.field_type);
        let bound = bound(field);
        let predicates =
            finder.found.iter().map(|path| -> WherePredicate { parse_quote!(#path: #bound) });
        bounded.make_where_clause().predicates.extend(predicates);
    }
    bounded
}

type argument =
  | Array : ('v, 's) Nx_array.t -> argument
  | Int of int
  | Float of float
  | Bool of bool

type pattern = Uniform | Contiguous | Strided of string | Irregular
type access = { element : string; is_write : bool; pattern : pattern }
type dialect = C | Cuda | Metal
type binding = Elements of string | Length of string | Value of string

type source = {
  text : string;
  entry : string;
  options : string list;
  bindings : binding list;
}

module Stubs = struct
  external apply : Language.map -> _ Nx_array.t -> argument array -> unit
    = "nx_ml_map_apply"

  external launch :
    Language.kernel -> int array -> int array option -> argument array -> unit
    = "nx_ml_kernel_launch"

  external proved :
    Language.kernel ->
    int array ->
    int array option ->
    argument array ->
    bool list = "nx_ml_kernel_proved"

  external report : Language.kernel -> (string * bool * int * string) list
    = "nx_ml_kernel_report"

  external source :
    dialect ->
    Language.kernel ->
    string * string * string list * (int * string) list = "nx_ml_kernel_source"
end

external of_map : Language.map -> Language.kernel = "nx_ml_map_to_kernel"

let apply map ~out arguments = Stubs.apply map out (Array.of_list arguments)

let launch kernel ~grid ?group arguments =
  Stubs.launch kernel grid group (Array.of_list arguments)

let proved kernel ~grid ?group arguments =
  Stubs.proved kernel grid group (Array.of_list arguments)

let report kernel =
  let access (element, is_write, kind, stride) =
    let patterns = [| Uniform; Contiguous; Strided stride; Irregular |] in
    { element; is_write; pattern = patterns.(kind) }
  in
  List.map access (Stubs.report kernel)

let pp_access ppf { element; is_write; pattern } =
  Format.fprintf ppf "%s %s: %s"
    (if is_write then "write" else "read")
    element
    (match pattern with
    | Uniform -> "uniform"
    | Contiguous -> "contiguous"
    | Strided stride -> "strided by " ^ stride
    | Irregular -> "irregular")

let source dialect kernel =
  let text, entry, options, slots = Stubs.source dialect kernel in
  let binding (kind, name) =
    [| Elements name; Length name; Value name |].(kind)
  in
  { text; entry; options; bindings = List.map binding slots }

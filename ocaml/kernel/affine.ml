open Typed
module Layout = Nx_array.Layout

let index node : _ Node.typed = { node; name = "index" }
let keyed pairs = Array.map (fun (e, x) -> (node e, x)) (Array.of_list pairs)

module Polynomial = struct
  type t

  external constant : int -> t = "nx_ml_polynomial_constant"
  external to_int : t -> int option = "nx_ml_polynomial_value"
  external equal : t -> t -> bool = "nx_ml_polynomial_equal"
  external mul : t -> t -> t = "nx_ml_polynomial_mul"
  external div : t -> t -> t option = "nx_ml_polynomial_div"
  external to_node : t -> Node.t = "nx_ml_polynomial_to_expr"

  let is_zero p = to_int p = Some 0
  let is_one p = to_int p = Some 1
  let to_expr p = index (to_node p)
end

type t

type error =
  | Not_affine of string
  | Data_dependent of string
  | Unknown_variable of string
  | Wide_index of string

module Stubs = struct
  (* The stub builds these. *)
  type fault = Not_affine | Data_dependent | Unknown_variable | Wide_index
  [@@warning "-unused-constructor"]

  external of_expr :
    Node.t array -> Node.t array -> Node.t -> t option * (fault * Node.t) option
    = "nx_ml_form_of_expr"

  external of_terms : (Node.t * Polynomial.t) array -> Polynomial.t -> t
    = "nx_ml_form_of_terms"

  external atoms : t -> Node.t list = "nx_ml_form_atoms"
  external coefficient : t -> Node.t -> Polynomial.t = "nx_ml_form_coefficient"
  external without : Node.t array -> t -> t = "nx_ml_form_without"
  external to_node : t -> Node.t = "nx_ml_form_to_expr"

  external to_layout :
    (Node.t * int) array -> (Node.t * int) array -> t -> Layout.t
    = "nx_ml_form_to_layout"

  external of_layout : Node.t array -> Layout.t -> t = "nx_ml_form_of_layout"
end

external constant : t -> Polynomial.t = "nx_ml_form_constant"
external equal : t -> t -> bool = "nx_ml_form_equal"

let variable name =
  index (Node.variable name ~is_mutable:false (Node.scalar Int32))

let of_expr ?(uniform = []) ?(atoms = []) e =
  match Stubs.of_expr (nodes uniform) (nodes atoms) (node e) with
  | form, None -> Ok (Option.get form)
  | _, Some (fault, part) -> (
      let part = Node.to_string part in
      match (fault : Stubs.fault) with
      | Not_affine -> Error (Not_affine part)
      | Data_dependent -> Error (Data_dependent part)
      | Unknown_variable -> Error (Unknown_variable part)
      | Wide_index -> Error (Wide_index part))

let of_terms terms constant = Stubs.of_terms (keyed terms) constant
let atoms form = List.map index (Stubs.atoms form)
let coefficient form atom = Stubs.coefficient form (node atom)
let without atoms form = Stubs.without (nodes atoms) form
let is_uniform form = List.is_empty (Stubs.atoms form)
let to_expr form = index (Stubs.to_node form)
let of_layout atoms layout = Stubs.of_layout (nodes atoms) layout

let to_layout ?(uniform = []) axes form =
  Stubs.to_layout (keyed uniform) (keyed axes) form

let view ?uniform axes form (a : _ Nx_array.t) =
  let inner = to_layout ?uniform axes form and count = Layout.numel a.layout in
  if not (Layout.is_contiguous a.layout) then
    invalid_arg "Affine.view: the array is not contiguous: copy it first";
  if snd (Layout.span inner) > count then
    Printf.ksprintf invalid_arg "Affine.view: element %d is outside %d elements"
      (snd (Layout.span inner) - 1)
      count;
  let offset = Layout.offset a.layout + Layout.offset inner in
  let strides = Layout.strides inner in
  Nx_array.v a.dtype (Layout.v ~offset ~strides (Layout.shape inner)) a.buffer

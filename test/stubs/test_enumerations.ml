(* Variants with no arguments cross to Rust as numbers. This holds the order of
   each OCaml type, as its source has it, to that of Rust's enumeration. *)

(* The enumeration, and the file and the name of its OCaml type. *)
let types =
  [
    ("dtype", ("array/dtype.ml", "('v, 's) t"));
    ("answer", ("array/errors.ml", "answer"));
    ("reader", ("array/values.ml", "reader"));
    ("load mode", ("array/load_mode.ml", "load_mode"));
    ("operation", ("array/ops.ml", "op"));
    ("reduction", ("array/ops.ml", "reduction"));
    ("reduction", ("kernel/node.mli", "reduction"));
    ("scan", ("array/ops.ml", "scan"));
    ("row kernel", ("array/ops.ml", "row_kernel"));
    ("atomic operation", ("array/atomic.ml", "op"));
    ("dialect", ("kernel/run.ml", "dialect"));
    ("space", ("kernel/node.mli", "space"));
    ("position", ("kernel/node.mli", "position"));
    ("binary", ("kernel/node.mli", "binary"));
    ("kernel atomic", ("kernel/node.mli", "atomic"));
    ("affine fault", ("kernel/affine.ml", "fault"));
  ]

(* The two languages differ in case and underscores, and one type has a prefix
   to tell it from its neighbour. *)
let plain name =
  String.lowercase_ascii name
  |> Str.global_replace (Str.regexp {|^fetch_\|_|}) ""

let constructors (file, name) =
  let text = System.read ("../../ocaml/" ^ file) in
  let heading = Str.regexp_string ("type " ^ name ^ " =") in
  ignore (Str.search_forward heading text 0);
  let start = Str.match_end () in
  let stop =
    Str.search_forward (Str.regexp {|type \|^$\|\[@@|}) (text ^ "\n") start
  in
  String.split_on_char '|' (String.sub text start (stop - start))
  |> List.filter_map (fun case ->
         List.nth_opt (Str.split (Str.regexp "[ \n]+") case) 0)

let () =
  let enumerations = Probe.enumerations () in
  Check.test "each has a type" (fun () ->
      Check.equal (String.concat ", ")
        ~expected:(List.sort compare (List.map fst enumerations))
        (List.sort_uniq compare (List.map fst types)));
  types
  |> List.iter @@ fun (enumeration, ((file, _) as place)) ->
     Check.test (enumeration ^ " in " ^ file) @@ fun () ->
     let numbered number name = Printf.sprintf "%d %s" number (plain name) in
     let cases = List.assoc enumeration enumerations in
     Check.equal (String.concat ", ")
       ~expected:(List.map (fun (name, number) -> numbered number name) cases)
       (List.mapi numbered (constructors place))

let () = Check.run ()

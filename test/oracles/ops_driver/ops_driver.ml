(* Runs the calls that ../ops.py sends, and answers with the result's whole
   buffer.

   A call is a line "NAME DTYPE AXES KEEP_DIMS OUT COUNT", and COUNT arrays. OUT
   is the index of the output among them: -1 for none, and the last for one that
   is not an input. An array is a line "DTYPE OFFSET SHAPE STRIDES BYTES", and
   that many bytes. *)

module Nx = Nx_array
module Ops = Nx.Ops

let fields () = String.split_on_char ' ' (input_line stdin)
let dtype_named name = Option.get (Nx.Dtype.of_name name)

let ints text =
  if text = "" then []
  else List.map int_of_string (String.split_on_char ',' text)

let read_array () =
  match fields () with
  | [ dtype; offset; shape; strides; bytes ] ->
      let (Any dtype) = dtype_named dtype in
      let layout =
        Nx.Layout.v ~offset:(int_of_string offset)
          ~strides:(Array.of_list (ints strides))
          (Array.of_list (ints shape))
      in
      let bytes = really_input_string stdin (int_of_string bytes) in
      Nx.Any (Nx.v dtype layout (Nx.Buffer.of_string bytes))
  | _ -> failwith "not an array"

let call (type v s) name (dtype : (v, s) Nx.Dtype.t) ?axes ~keep_dims out
    (operands : Nx.any array) : Nx.any =
  let at i = Nx.expect dtype operands.(i) in
  let out_as dtype = Option.map (fun i -> Nx.expect dtype operands.(i)) out in
  match (name, Nx.Dtype.kind dtype) with
  | "equal", _ -> Any (Ops.equal ?out:(out_as Bool) (at 0) (at 1))
  | "less", _ -> Any (Ops.less ?out:(out_as Bool) (at 0) (at 1))
  | "argmax", _ ->
      let axis = Option.map List.hd axes in
      Any (Ops.argmax ?out:(out_as Int64) ?axis ~keep_dims (at 0))
  | name, kind ->
      let count = Array.length operands - Bool.to_int (Option.is_some out) in
      let out = out_as dtype in
      let (Any first) = operands.(0) in
      let result : (v, s) Nx.t =
        match (name, kind) with
        | "add", _ -> Ops.add ?out (at 0) (at 1)
        | "sub", _ -> Ops.sub ?out (at 0) (at 1)
        | "mul", _ -> Ops.mul ?out (at 0) (at 1)
        | "div", _ -> Ops.div ?out (at 0) (at 1)
        | "minimum", _ -> Ops.minimum ?out (at 0) (at 1)
        | "maximum", _ -> Ops.maximum ?out (at 0) (at 1)
        | "neg", _ -> Ops.neg ?out (at 0)
        | "abs", _ -> Ops.abs ?out (at 0)
        | "sqrt", Float -> Ops.sqrt ?out (at 0)
        | "round", Float -> Ops.round ?out (at 0)
        | "floor", Float -> Ops.floor ?out (at 0)
        | "where", _ ->
            Ops.where ?out (Nx.expect Bool operands.(0)) (at 1) (at 2)
        | "sum", _ -> Ops.sum ?out ?axes ~keep_dims dtype first
        | "min", _ -> Ops.min ?out ?axes ~keep_dims (at 0)
        | "max", _ -> Ops.max ?out ?axes ~keep_dims (at 0)
        | "concat", _ ->
            let axis = List.hd (Option.get axes) in
            Ops.concat ?out ~axis (List.init count at)
        | _ -> failwith ("no operation " ^ name)
      in
      Any result

let answer (Nx.Any a) =
  let bytes = Nx.Buffer.to_string (Nx.buffer a) in
  let shape = List.map string_of_int (Array.to_list (Nx.shape a)) in
  Printf.printf "done %s %d\n%s%!" (String.concat "," shape)
    (String.length bytes) bytes

let rec serve () =
  match fields () with
  | exception End_of_file -> ()
  | [ name; dtype; axes; keep_dims; out; count ] ->
      let (Any dtype) = dtype_named dtype in
      let count = int_of_string count and keep_dims = keep_dims = "1" in
      let operands = Array.init count (fun _ -> read_array ()) in
      let axes = if axes = "all" then None else Some (ints axes) in
      let out = if out = "-1" then None else Some (int_of_string out) in
      (match call name dtype ?axes ~keep_dims out operands with
      | result -> answer result
      | exception exn ->
          Printf.printf "raised %S\n%!" (Printexc.to_string exn));
      serve ()
  | _ -> failwith "not a call"

let () = serve ()

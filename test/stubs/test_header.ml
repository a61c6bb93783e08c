(* What the headers say, against what the library does. *)

module Nx = Nx_array
module Dtype = Nx.Dtype

external abi : unit -> int array = "test_abi"
external answers : unit -> Nx.answer array = "test_answers"
external constant : string -> int = "test_dtype_constant"
external name : int -> string = "test_dtype_name"
external bits : int -> int = "test_dtype_bits"
external convert : dst:_ Nx.t -> src:_ Nx.t -> unit = "test_convert"

let () =
  Check.test "structs and constants are Rust's" @@ fun () ->
  Check.ints ~expected:(Array.of_list (Probe.abi ())) (abi ());
  Check.ints
    ~expected:[| Nx.Layout.max_rank; Nx.max_operands; Nx.Layout.max_numel |]
    (Array.sub (abi ()) 21 3)

let () =
  Check.test "the library has the header's version" @@ fun () ->
  let header, library = C_services.versions () in
  Check.int ~expected:header library

let () =
  Check.test "codes are in answer's order" @@ fun () ->
  Array.iter2
    (fun expected code -> C_kernels.answer ~expected code)
    [|
      Done;
      Declined;
      Wrong_dtype;
      Dead_buffer;
      Off_host;
      Held_exclusive;
      Read_only;
      Repeated_elements;
      Overlapping;
      Shape_mismatch;
    |]
    (answers ())

let () =
  Check.test "dtypes have their codes, names and widths" @@ fun () ->
  Dtype.all
  |> List.iter (fun (Dtype.Any dtype) ->
      let code = constant ("NX_" ^ String.uppercase_ascii (Dtype.name dtype)) in
      Check.int ~expected:(Dtype.code dtype) code;
      Check.string ~expected:(Dtype.name dtype) (name code);
      Check.int ~expected:(Dtype.bits dtype) (bits code));
  [ -1; List.length Dtype.all ]
  |> List.iter (fun code ->
      Check.string ~expected:"NULL" (name code);
      Check.int ~expected:0 (bits code))

let row dtype bytes =
  let count = 8 * String.length bytes / Dtype.bits dtype in
  Nx.v dtype (Nx.Layout.contiguous [| count |]) (Nx.Buffer.of_string bytes)

(* Every value of the top 20 bits, which hold each tie of each narrow format,
   with the bits below them 0, 1 and all ones. *)
let float32s =
  let bytes = Bytes.create (12 lsl 20) in
  for i = 0 to (3 lsl 20) - 1 do
    let bits = ((i / 3) lsl 12) + (i mod 3) - 1 in
    Bytes.set_int32_le bytes (4 * i) (Int32.of_int bits)
  done;
  row Float32 (Bytes.to_string bytes)

let float64s =
  let nudge i x = if i land 1 = 0 then Float.pred x else Float.succ x in
  Nx.to_array float32s |> Array.mapi nudge
  |> Nx.of_array Float64 (Nx.shape float32s)

let agrees dtype src =
  let dst = Nx.create dtype (Nx.shape src) in
  convert ~dst ~src;
  Check.that "the bits are Ops.cast's" (Nx.equal dst (Nx.Ops.cast dtype src))

let converters (Dtype.Any dtype) =
  Check.test ("the converters of " ^ Dtype.name dtype) @@ fun () ->
  agrees dtype float32s;
  agrees dtype float64s;
  Sample.repeat 1 (fun random ->
      agrees dtype (row Float64 (Sample.bytes random 800_000)));
  let every_code = Sample.iota Uint16 [| 65536 |] in
  agrees Float32 (row dtype (Nx.Buffer.to_string every_code.buffer))

let () =
  List.iter converters
    [
      Any Float16;
      Any Bfloat16;
      Any Float8_e4m3fn;
      Any Float8_e5m2;
      Any Float8_e8m0fnu;
      Any Float4_e2m1fn;
    ];
  Check.run ()

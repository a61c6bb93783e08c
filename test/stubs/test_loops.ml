(* The three coalescers, and the functions for sub-byte elements. *)

module Nx = Nx_array
module Layout = Nx.Layout

type coalescer = Fixed | Into | Dims

external coalesce : coalescer -> _ Nx.t array -> int array = "test_coalesce"

let flatten layouts =
  let part l = Array.append [| Layout.offset l |] (Layout.strides l) in
  Array.concat
    (Layout.shape layouts.(0) :: List.map part (Array.to_list layouts))

let all_give ~expected arrays =
  List.iter
    (fun how -> Check.ints ~expected (coalesce how arrays))
    [ Fixed; Into; Dims ]

let zeros = Nx.zeros Uint8

let () =
  Check.test "coalescers merge what every operand walks as one" @@ fun () ->
  let a = zeros [| 2; 1; 3; 4 |] in
  all_give ~expected:[| 24; 0; 1 |] [| a |];
  all_give
    ~expected:[| 6; 4; 0; 4; 1; 0; 0; 1 |]
    [| a; Nx.broadcast (Nx.shape a) (zeros [| 4 |]) |];
  all_give ~expected:[| 3; 2; 0; 1; 3 |] [| Nx.transpose (zeros [| 2; 3 |]) |]

let () =
  Check.test "no element and one element" @@ fun () ->
  all_give ~expected:[| 0; 0; 0 |] [| zeros [| 3; 0; 2 |] |];
  all_give ~expected:[| 1; 0; 0 |] [| zeros [| 1; 1 |] |];
  all_give ~expected:[| 1; 2; 0 |] [| Nx.index ~axis:0 2 (zeros [| 3 |]) |]

let () =
  Check.test "coalescers agree with Layout.coalesce" @@ fun () ->
  Sample.repeat 2000 @@ fun random ->
  let shape = Sample.shape ~axes:5 ~longest:3 random in
  let layouts =
    Array.init (1 + Random.State.int random 3) (fun _ ->
        Sample.layout random shape)
  in
  let loop = Layout.coalesce layouts in
  Array.iter2
    (fun a b -> Check.ints ~expected:(Sample.positions a) (Sample.positions b))
    layouts loop;
  all_give ~expected:(flatten loop)
    (Array.map (Sample.array random Int8) layouts)

let () =
  Check.test "counts and shapes that do not coalesce" @@ fun () ->
  let a = zeros [| 2; 3 |] in
  let many n = Array.make n a in
  let loop n = flatten (Array.make n (Layout.contiguous [| 6 |])) in
  all_give ~expected:(loop 18) (many 18);
  Check.ints ~expected:[||] (coalesce Fixed (many 19));
  Check.ints ~expected:(loop 24) (coalesce Into (many 24));
  Check.ints ~expected:(loop 24) (coalesce Dims (many 24));
  [ [||]; [| a; zeros [| 3; 2 |] |]; [| a; zeros [| 2; 3; 1 |] |] ]
  |> List.iter (fun arrays ->
      Check.ints ~expected:[||] (coalesce Fixed arrays);
      Check.ints ~expected:[||] (coalesce Into arrays))

type run = { data : bytes; dtype : int; first : int; count : int }
[@@warning "-unused-field"]

external load : run -> bytes -> unit = "test_sub_load"
external store : run -> string -> unit = "test_sub_store"
external put : bytes -> mask:int -> set:int -> unit = "test_sub_put"
external unpack : run -> bytes -> unit = "test_sub_unpack"
external pack : run -> string -> unit = "test_sub_pack"
external fill : run -> int -> unit = "test_sub_fill"
external copy : run -> string -> first:int -> step:int -> unit = "test_sub_copy"
external empty_runs : int -> unit = "test_sub_empty_runs"

let check_run random dtype ~first ~count =
  let row ~offset step =
    Sample.array random dtype (Layout.v ~offset ~strides:[| step |] [| count |])
  in
  let a = row ~offset:first 1 and bits = Nx.Dtype.bits dtype in
  let run () =
    let data = Bytes.of_string (Nx.Buffer.to_string a.buffer) in
    { data; dtype = Nx.Dtype.code dtype; first; count }
  in
  let reads f change =
    let out = Bytes.make (count + 1) '!' in
    f (run ()) out;
    let codes = String.concat "" (Array.to_list (Sample.codes a)) in
    Check.string ~expected:(String.map change codes ^ "!") (Bytes.to_string out)
  in
  let writes f codes =
    let run = run () in
    f run;
    Check.string ~expected:(Sample.after_storing codes a)
      (Bytes.to_string run.data)
  in
  let low byte = String.make 1 (Char.chr (byte land ((1 lsl bits) - 1))) in
  let is_signed = Nx.Dtype.equal dtype Int4 in
  reads load Fun.id;
  reads unpack (fun c ->
      if is_signed && c >= '\008' then Char.chr (Char.code c + 0xF0) else c);
  let source = Sample.bytes random count and v = Random.State.bits random in
  let codes = Array.init count (fun i -> low (Char.code source.[i])) in
  writes (fun run -> store run source) codes;
  writes (fun run -> pack run source) codes;
  writes (fun run -> fill run v) (Array.make count (low v));
  for step = -2 to 2 do
    let offset = 80 + Random.State.int random 8 in
    let src = row ~offset step in
    let bytes = Nx.Buffer.to_string src.buffer in
    writes (fun run -> copy run bytes ~first:offset ~step) (Sample.codes src)
  done

let () =
  Check.test "runs of every phase and short length" @@ fun () ->
  Sample.repeat 2 @@ fun random ->
  for first = 0 to 8 do
    empty_runs first;
    for count = 0 to 40 do
      check_run random Bit ~first ~count;
      check_run random Int4 ~first ~count;
      check_run random Uint4 ~first ~count;
      check_run random Float4_e2m1fn ~first ~count
    done
  done

let () =
  Check.test "nx_sub_put changes only the masked bits" @@ fun () ->
  let byte = Bytes.of_string "\xA5" in
  put byte ~mask:0x3C ~set:0x5A;
  Check.string ~expected:"\x99" (Bytes.to_string byte)

let () = Check.run ()

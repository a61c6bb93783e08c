(* Refusals before a launch, faults as it runs, reports, and bad arguments. *)

module K = Nx_array_kernel

let shifted =
  K.(
    kernel "shifted"
      (output "out" i32 @-> input "a" i32 @-> value "by" i32 @-> nil)
    @@ fun out a by -> out.%(global_id X) <- a.%(global_id X + by))

let () =
  Check.test "an access that surely leaves its array is refused" @@ fun () ->
  let out = Kit.zeros 4 and a = Kit.ints [| 1; 2; 3; 4; 5 |] in
  let launch n by () =
    K.launch shifted ~grid:[| n |] [ Array out; Array a; Int by ]
  in
  Check.invalid ~saying:[ "shifted"; "a[global_id.x + by]"; "index 5 of 5" ]
    (launch 4 2);
  Check.invalid ~saying:[ "index -1" ] (launch 4 (-1));
  Check.invalid ~saying:[ "out[global_id.x]" ] (launch 5 0);
  Check.invalid ~saying:[ "would reach" ] (launch 4 0x7FFF_FFFF);
  Check.ints ~expected:[| 0; 0; 0; 0 |] (Kit.to_ints out);
  launch 4 1 ();
  Check.ints ~expected:[| 2; 3; 4; 5 |] (Kit.to_ints out);
  (* The last launch's proof must not serve a shorter array. *)
  Check.invalid ~saying:[ "of 0 elements" ] (fun () ->
      K.launch shifted ~grid:[| 4 |] [ Array out; Array (Kit.zeros 0); Int 1 ])

let () =
  Check.test "loops, guards and clamps are proved" @@ fun () ->
  let kernel =
    K.(
      kernel "k" (input "a" i32 @-> value "n" i32 @-> nil) @@ fun a n ->
      let read i = ( let* ) a.%(i) (fun _ -> unit) and t = global_id X in
      seq
        [
          for_ (int 0) n (fun i -> read ((t * n) + i));
          when_ (t * int 9 < length a) (read (t * int 9));
          read (min (t * t * t) (length a - int 1));
          read (t * int 77 mod length a);
          read a.%(int 0);
          read (cast i64 t);
        ])
  in
  Check.that "all but the data-dependent and the wide"
    (K.proved kernel ~grid:[| 4 |] [ Array (Kit.zeros 12); Int 3 ]
    = [ true; true; true; true; true; false; false ])

let middle whole = Nx_array.slice ~axis:0 ~start:1 ~stop:4 whole

let () =
  Check.test "outside, a read is zero and a write is dropped" @@ fun () ->
  let kernel =
    K.(
      kernel "scatter"
        (output "a" i32 @-> output "seen" i32 @-> input "where" i64 @-> nil)
      @@ fun a seen where ->
      let* i = named "i" where.%(global_id X) in
      let* _ = seen.%(global_id X) <- a.%(i) in
      let* _ = atomic Add (at a i) (int 1) in
      a.%(i) <- a.%(i) + int 1)
  in
  let indices =
    [| 3L; -1L; 1L; 0x1_0000_0000L; Int64.min_int; Int64.max_int |]
  in
  let whole = Kit.ints (Array.make 5 7) and seen = Kit.ints (Array.make 6 9) in
  Check.invalid ~saying:[ "scatter"; "a[i]"; "index 3" ] (fun () ->
      K.launch kernel ~grid:[| 6 |]
        [
          Array (middle whole); Array seen;
          Array (Nx_array.of_array Int64 [| 6 |] indices)
        ]);
  Check.ints ~expected:[| 7; 7; 9; 7; 7 |] (Kit.to_ints whole);
  Check.ints ~expected:[| 0; 0; 7; 0; 0; 0 |] (Kit.to_ints seen);
  Check.unclaimed whole

let () =
  Check.test "records and nibbles are checked too" @@ fun () ->
  let pair = K.(record "pair" (member "x" i32 ** member "y" i32)) in
  let kernel =
    K.(
      kernel "k"
        (output "pairs" pair @-> output ~dtype:(Any Uint4) "nibbles" i32
         @-> nil)
      @@ fun pairs nibbles ->
      let& i = global_id X - int 1 in
      seq [ field pair snd (at pairs !i) := int 1; nibbles.%(!i) <- int 15 ])
  in
  let words = Kit.zeros 6 and nibbles = Nx_array.zeros Uint4 [| 6 |] in
  let inner stop a = Nx_array.slice ~axis:0 ~start:2 ~stop a in
  Check.invalid ~saying:[ "pairs[" ] (fun () ->
      K.launch kernel ~grid:[| 4 |]
        [
          Array (Nx_array.bitcast Uint8 (inner 4 words));
          Array (inner 3 nibbles)
        ]);
  Check.ints ~expected:[| 0; 0; 0; 1; 0; 0 |] (Kit.to_ints words);
  Check.ints ~expected:[| 0; 0; 15; 0; 0; 0 |] (Nx_array.to_array nibbles);
  let launch pairs nibbles () =
    K.launch kernel ~grid:[| 0 |] [ Array pairs; Array nibbles ]
  in
  let bytes start stop =
    Nx_array.slice ~axis:0 ~start ~stop (Nx_array.zeros Uint8 [| 16 |])
  in
  Check.invalid ~saying:[ "whole" ] (launch (bytes 0 12) nibbles);
  Check.invalid ~saying:[ "aligned" ] (launch (bytes 1 9) nibbles);
  Check.invalid ~saying:[ "byte" ] (launch (bytes 0 8) (middle nibbles))

let () =
  Check.test "a search that runs off the end stops" @@ fun () ->
  let kernel =
    K.(
      kernel "search" (input "a" i32 @-> nil) @@ fun a ->
      let& i = int 0 in
      while_ (a.%(!i) <> int 1) (i := !i + int 1))
  in
  Check.invalid ~saying:[ "index 8" ] (fun () ->
      K.launch kernel ~grid:[| 1 |] [ Array (Kit.zeros 8) ])

let lookup =
  K.(
    map "lookup" (element "i" i32 @-> nil) @@ fun i ->
    private_array "table" i32 2 @@ fun table ->
    let* _ = table.%(i) <- int 5 in
    table.%(int 1))

let () =
  Check.test "a map's private array is checked" @@ fun () ->
  let out = Kit.zeros 3 in
  Check.invalid ~saying:[ "table[i]"; "index 100000000" ] (fun () ->
      K.apply lookup ~out [ Array (Kit.ints [| 0; 100_000_000; 1 |]) ]);
  Check.ints ~expected:[| 0; 0; 5 |] (Kit.to_ints out)

let () =
  Check.test "the report" @@ fun () ->
  let kernel =
    K.(
      kernel "k" (output "a" i32 @-> value "n" i32 @-> nil) @@ fun a n ->
      let* x = named "x" (global_id X) in
      let write i = a.%(i) <- int 0 in
      seq
        [
          write ((global_id Y * n) + x);
          write (x * n);
          write (n - x);
          write (global_id Y);
          write (x / int 2);
          write a.%(x);
          for_ x n write;
        ])
  in
  Check.equal (String.concat "\n")
    (List.map (Format.asprintf "%a" K.pp_access) (K.report kernel))
    ~expected:
      [
        "write a[global_id.y * n + x]: contiguous";
        "write a[x * n]: strided by n";
        "write a[n - x]: strided by -1";
        "write a[global_id.y]: uniform";
        "write a[x / 2]: irregular";
        "read a[x]: contiguous";
        "write a[a[x]]: irregular";
        "write a[i]: contiguous";
      ]

let () =
  Check.test "bad arguments to a kernel" @@ fun () ->
  let out = Kit.zeros 4 and a = Kit.zeros 8 in
  let launch ?(grid = [| 1 |]) ?group arguments () =
    K.launch shifted ~grid ?group arguments
  in
  let writing out = launch [ Array out; Array a; Int 0 ] in
  let good = K.[ Array out; Array a; Int 0 ] in
  Check.invalid ~saying:[ "3 arguments, not 2" ]
    (launch [ Array out; Array a ]);
  Check.invalid ~saying:[ "not 1000" ]
    (launch (List.init 1000 (fun _ -> K.Array a)));
  Check.invalid ~saying:[ "\"by\""; "Float" ]
    (launch [ Array out; Array a; Float 0. ]);
  Check.invalid ~saying:[ "\"by\""; "Array" ]
    (launch [ Array out; Array a; Array a ]);
  Check.invalid ~saying:[ "\"a\""; "Int" ] (launch [ Array out; Int 0; Int 0 ]);
  Check.invalid ~saying:[ "out of range" ]
    (launch [ Array out; Array a; Int (1 lsl 32) ]);
  Check.invalid ~saying:[ "contiguous" ]
    (writing (Nx_array.slice ~axis:0 ~step:2 out));
  Check.invalid ~saying:[ "contiguous" ]
    (writing (Nx_array.slice ~axis:0 ~step:(-1) out));
  Check.invalid ~saying:[ "contiguous" ]
    (launch
       [ Array out; Array (Nx_array.broadcast [| 99 |] (Kit.zeros 1)); Int 0 ]);
  Check.refused ~saying:[ "int32" ] Wrong_dtype
    (writing (Nx_array.zeros Int8 [| 4 |]));
  Check.refused Overlapping (writing (middle a));
  Check.refused Read_only
    (writing
       (Nx_array.v Int32 out.layout (Nx_array.Buffer.read_only out.buffer)));
  [ [||]; [| -1 |]; [| 1; 1; 1; 1 |]; [| 1 lsl 31 |]; [| min_int |] ]
  |> List.iter (fun grid ->
      Check.invalid ~saying:[ "grid" ] (launch ~grid good));
  Check.invalid (launch ~grid:(Array.make 3 (1 lsl 30)) good);
  [ [||]; [| 0 |]; [| 1025 |]; [| 32; 33 |]; Array.make 3 (1 lsl 30) ]
  |> List.iter (fun group ->
      Check.invalid ~saying:[ "group" ] (launch ~group good));
  Check.unclaimed a;
  Nx_array.Buffer.free out.buffer;
  Check.refused Dead_buffer (launch good)

let () =
  Check.test "bad arguments to a map" @@ fun () ->
  let out = Kit.zeros 4 in
  let apply ?(out = out) arguments () = K.apply lookup ~out arguments in
  Check.invalid ~saying:[ "1 arguments, not 0" ] (apply []);
  Check.invalid ~saying:[ "\"i\""; "Array" ] (apply [ Int 0 ]);
  Check.refused Shape_mismatch (apply [ Array (Kit.zeros 3) ]);
  Check.refused Shape_mismatch
    (apply [ Array (Nx_array.zeros Int32 [| 2; 4 |]) ]);
  Check.refused Overlapping
    (apply [ Array (Nx_array.slice ~axis:0 ~step:(-1) out) ]);
  Check.refused Repeated_elements
    (apply ~out:(Nx_array.broadcast [| 4 |] (Kit.zeros 1)) [ Array out ])

let () =
  Check.test "2^31 elements are too many for length, but not for length64"
  @@ fun () ->
  let a = Nx_array.create Bit [| (1 lsl 31) + 8 |] in
  let setting_last last =
    K.(
      kernel "last"
        (output ~dtype:(Any Bit) "a" boolean @-> value "x" boolean @-> nil)
      @@ fun a x -> a.%(last a - int64 1L) <- x)
  in
  Check.invalid ~saying:[ "length64" ] (fun () ->
      K.launch (setting_last K.(fun a -> cast i64 (length a))) ~grid:[| 1 |]
        [ Array a; Bool true ]);
  [ true; false ]
  |> List.iter @@ fun x ->
     K.launch (setting_last K.length64) ~grid:[| 1 |] [ Array a; Bool x ];
     Check.that "stored" (Nx_array.get a [| (1 lsl 31) + 7 |] = x)

let () = Check.run ()

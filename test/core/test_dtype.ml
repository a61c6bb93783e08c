module Nx = Nx_array
module Dtype = Nx.Dtype

let show dtype = Format.asprintf "%a" (Dtype.pp_value dtype)

let () =
  Check.test "codes, names and witnesses" @@ fun () ->
  Check.int ~expected:22 (List.length Dtype.all);
  Dtype.all
  |> List.iteri (fun i (Dtype.Any a) ->
      Check.int ~expected:i (Dtype.code a);
      Check.that "of_name" (Dtype.of_name (Dtype.name a) = Some (Any a));
      Dtype.all
      |> List.iteri @@ fun j (Dtype.Any b) ->
         Check.that "equal" (Dtype.equal a b = (i = j));
         Check.that "witness"
           (Option.is_some (Dtype.equal_witness a b) = (i = j)));
  Check.that "an unknown name" (Dtype.of_name "Float32" = None)

let () =
  Check.test "sizes round up, and are bounded" @@ fun () ->
  Check.ints
    ~expected:[| 0; 1; 2; 2; 1 lsl 57 |]
    Dtype.
      [|
        bytes Bit 0;
        bytes Bit 8;
        bytes Bit 9;
        bytes Int4 3;
        bytes Complex128 (1 lsl 53);
      |];
  Check.invalid ~saying:[ "-1" ] (fun () -> Dtype.bytes Int8 (-1));
  Check.invalid (fun () -> Dtype.bytes Int8 ((1 lsl 53) + 1))

let () =
  Check.test "least and greatest values" @@ fun () ->
  let range dtype expected =
    Check.string ~expected
      (show dtype (Dtype.min_value dtype) ^ " "
      ^ show dtype (Dtype.max_value dtype))
  in
  range Float32 "-3.4028235e+38 3.4028235e+38";
  range Float16 "-65504 65504";
  range Bfloat16 "-3.38953e+38 3.38953e+38";
  range Float8_e4m3fn "-448 448";
  range Float8_e5m2 "-57344 57344";
  range Float8_e8m0fnu "5.87747e-39 1.70141e+38";
  range Float4_e2m1fn "-6 6";
  range Int64 "-9223372036854775808 9223372036854775807";
  range Uint64 "0 18446744073709551615";
  range Int32 "-2147483648 2147483647";
  range Uint32 "0 4294967295";
  range Int4 "-8 7";
  range Uint4 "0 15";
  range Bit "false true";
  Check.invalid ~saying:[ "complex64" ] (fun () -> Dtype.max_value Complex64)

(* Every way to store a float must round it alike. *)
let stores dtype x ~expected =
  let cell = Nx.create dtype [||] and value a = Nx.get a [||] in
  Nx.set cell [||] x;
  [
    Dtype.of_float dtype x;
    value cell;
    value (Nx.full dtype [||] x);
    value (Nx.of_array dtype [||] [| x |]);
    value (Nx.Ops.cast dtype (Nx.full Float64 [||] x));
  ]
  |> List.iter (fun actual ->
      Check.string ~expected:(Printf.sprintf "%h" expected)
        (Printf.sprintf "%h" actual))

let two n = Float.ldexp 1. n

let () =
  Check.test "a float is rounded once" @@ fun () ->
  stores Float16 (2. +. two (-10) +. two (-40)) ~expected:(2. +. two (-9));
  stores Bfloat16 (2. +. two (-7) +. two (-35)) ~expected:(2. +. two (-6));
  stores Float8_e4m3fn (17. +. two (-30)) ~expected:18.;
  stores Float4_e2m1fn (2.5 +. two (-30)) ~expected:3.;
  stores Float4_e2m1fn 2.5 ~expected:2.;
  stores Float16 (-.two (-25)) ~expected:(-0.);
  let narrowed = Nx.Ops.cast Bfloat16 (Nx.full Int64 [||] 67371009L) in
  Check.int ~expected:0x4C81 (Nx.get (Nx.bitcast Uint16 narrowed) [||])

let () =
  Check.test "beyond a format's range" @@ fun () ->
  List.iter (stores Float8_e4m3fn ~expected:448.) [ 464.; 500.; infinity ];
  stores Float8_e5m2 61440. ~expected:infinity;
  stores Float8_e8m0fnu 3. ~expected:4.;
  stores Float8_e8m0fnu 6. ~expected:8.;
  stores Float8_e8m0fnu infinity ~expected:0x1p127;
  stores Float8_e8m0fnu 1e-300 ~expected:0x1p-127;
  stores Float8_e8m0fnu 0. ~expected:nan;
  stores Float8_e8m0fnu (-1.) ~expected:nan;
  stores Float4_e2m1fn neg_infinity ~expected:(-6.);
  stores Float4_e2m1fn (-.nan) ~expected:0.;
  Check.ints
    ~expected:[| -8; -8; -1; 0; 7; 0 |]
    (Array.map (Dtype.of_float Int4)
       [| neg_infinity; -9.; -1.9; 0.9; 1e30; nan |]);
  Check.that "uint64" (Dtype.of_float Uint64 1e30 = -1L);
  Check.that "NaN is not zero" (Dtype.of_float Bit nan)

let () =
  Check.test "a printed float reads back the same" @@ fun () ->
  let reads_back random dtype =
    Nx.to_array (Sample.array random dtype (Nx.Layout.contiguous [| 500 |]))
    |> Array.iter @@ fun x ->
       Check.floats ~expected:[| x |]
         [| Dtype.of_float dtype (float_of_string (show dtype x)) |]
  in
  Sample.repeat 1 (fun random ->
      reads_back random Float64;
      reads_back random Float32;
      reads_back random Bfloat16;
      reads_back random Float8_e5m2);
  Check.string ~expected:"0.1" (show Float32 (Dtype.of_float Float32 0.1));
  Check.string ~expected:"1-2i" (show Complex64 { re = 1.; im = -2. })

let () = Check.run ()

// NettyRelay with any of Netty's own framings on both sides, and optionally a regex stage or a handler on requests.
//   java NettyPipeline LISTEN_PORT UPSTREAM_PORT FRAMING [drop REGEX | keep REGEX | replace REGEX WITH | HANDLER]
import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.*;
import io.netty.channel.*;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.*;
import io.netty.handler.codec.*;
import io.netty.handler.codec.json.JsonObjectDecoder;
import io.netty.handler.codec.protobuf.*;
import java.util.List;
import java.util.regex.*;
import java.util.zip.CRC32;

public class NettyPipeline {
  static final int MAX_LENGTH = 16 << 20;

  static class Suffix extends MessageToByteEncoder<ByteBuf> {
    final byte[] end;
    Suffix(String end) { this.end = end.getBytes(ISO_8859_1); }
    @Override protected void encode(ChannelHandlerContext c, ByteBuf in, ByteBuf out) { out.writeBytes(in).writeBytes(end); }
  }

  static class Stage extends MessageToMessageDecoder<ByteBuf> {
    final Matcher matcher;
    final boolean keeps;
    final String with;
    Stage(String[] args) {
      matcher = Pattern.compile(args[4]).matcher("");
      keeps = args[3].equals("keep");
      with = args[3].equals("replace") ? args[5] : null;
    }
    @Override protected void decode(ChannelHandlerContext c, ByteBuf in, List<Object> out) {
      matcher.reset(in.toString(ISO_8859_1));
      if (with != null) out.add(c.alloc().buffer().writeBytes(matcher.replaceAll(with).getBytes(ISO_8859_1)));
      else if (matcher.find() == keeps) out.add(in.retain());
    }
  }

  static class Pass extends ChannelInboundHandlerAdapter {
    @Override public void channelRead(ChannelHandlerContext c, Object m) { c.fireChannelRead(m); }
  }

  static class Rescale extends MessageToMessageDecoder<ByteBuf> {
    @Override protected void decode(ChannelHandlerContext c, ByteBuf in, List<Object> out) {
      String[] words = in.toString(ISO_8859_1).split(" ");
      long value = Long.parseLong(words[1]);
      if (value % 10 != 0) out.add(ByteBufUtil.writeAscii(c.alloc(), words[0] + " " + value * 8 + " " + words[2]));
    }
  }

  static class Checksum extends MessageToMessageDecoder<ByteBuf> {
    final CRC32 crc = new CRC32();
    @Override protected void decode(ChannelHandlerContext c, ByteBuf in, List<Object> out) {
      crc.reset();
      crc.update(in.nioBuffer());
      out.add(c.alloc().buffer(in.readableBytes() + 4).writeBytes(in).writeInt((int) crc.getValue()));
    }
  }

  static ChannelHandler handler(String[] args) {
    return switch (args[3]) {
      case "pass" -> new Pass();
      case "rescale" -> new Rescale();
      case "checksum" -> new Checksum();
      default -> new Stage(args);
    };
  }

  static ChannelHandler[] framing(String name) {
    return switch (name) {
      case "length_field" -> new ChannelHandler[] {new LengthFieldBasedFrameDecoder(MAX_LENGTH, 0, 4, 0, 4), new LengthFieldPrepender(4)};
      case "varint" -> new ChannelHandler[] {new ProtobufVarint32FrameDecoder(), new ProtobufVarint32LengthFieldPrepender()};
      case "line" -> new ChannelHandler[] {new LineBasedFrameDecoder(MAX_LENGTH), new Suffix("\n")};
      case "delimiter" -> new ChannelHandler[] {
          new DelimiterBasedFrameDecoder(MAX_LENGTH, Unpooled.copiedBuffer("||", ISO_8859_1)), new Suffix("||")};
      case "fixed_length" -> new ChannelHandler[] {new FixedLengthFrameDecoder(128)};
      case "json" -> new ChannelHandler[] {new JsonObjectDecoder(MAX_LENGTH), new Suffix("\n")};
      default -> throw new IllegalArgumentException(name);
    };
  }

  public static void main(String[] args) throws Exception {
    new ServerBootstrap().group(new NioEventLoopGroup(1), new NioEventLoopGroup(1))
        .channel(NioServerSocketChannel.class).childOption(ChannelOption.AUTO_READ, false)
        .childHandler(new ChannelInitializer<Channel>() {
          @Override protected void initChannel(Channel client) {
            ChannelFuture dial = new Bootstrap().group(client.eventLoop()).channel(NioSocketChannel.class)
                .handler(new ChannelInitializer<Channel>() {
                  @Override protected void initChannel(Channel upstream) {
                    upstream.pipeline().addLast(framing(args[2])).addLast(new NettyRelay.Forward(client));
                  }
                }).connect("127.0.0.1", Integer.parseInt(args[1]));
            client.pipeline().addLast(framing(args[2]));
            if (args.length > 3) client.pipeline().addLast(handler(args));
            client.pipeline().addLast(new NettyRelay.Forward(dial.channel()));
            dial.addListener(done -> { if (done.isSuccess()) client.config().setAutoRead(true); else client.close(); });
          }
        }).bind("127.0.0.1", Integer.parseInt(args[0])).sync().channel().closeFuture().sync();
  }
}
